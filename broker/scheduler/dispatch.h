/* Runs jobs and sessions in the event loop: gives a job an event, and sends what its step returns. */
#pragma once

#include "broker/scheduler/core/job_step.h"
#include "broker/scheduler/pending_reply.h"

/* Takes over a new job, and the request that brought it; NULL for one of the service's own. */
void dispatch_start(struct job *job, struct pending_reply *reply);
/* As job_step. After this, and after each of those below, the job may be gone. */
void dispatch(struct job *job, struct job_event event);
/* EVENT_STOP. A running job is interrupted, and keeps its own result if it ends first. */
void dispatch_stop(struct job *job, struct result *result);
/* The same, with the status `cancelled`. */
void dispatch_cancel(struct job *job, const char *why);
/* Takes over a request that repeats, fetches or cancels the job. */
void dispatch_join(struct job *job, struct pending_reply *reply);

/* Destroys its sandbox and stops its jobs. `reason` continues "The session has ended: ". */
void dispatch_end_session(struct session *session, const char *reason);
/* The same for those on `worker` or, with NULL, those that the settings no longer allow. */
void dispatch_end_sessions(struct scheduler *scheduler, const struct worker *worker, const char *reason);
