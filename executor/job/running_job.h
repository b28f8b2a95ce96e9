/* One job, from the scheduler's request to its result: gets a sandbox, watches it, and ends it. */
#pragma once

#include "executor/job/executor.h"

/* Takes over `message`, the source of `order`. Exactly one `result` follows, maybe before this returns. */
void running_job_start(struct executor *executor, struct message *message, const struct job_message *order);
/* NULL if there is none. */
struct running_job *running_job_find(const struct executor *executor, int64_t number);
/* With `end_session` it ends now, with its session; otherwise a session gets a moment to keep its state. */
void running_job_cancel(struct running_job *job, bool end_session);
/* Cancels all that run in the session. True if one of them had its sandbox, and takes the session with it. */
bool running_job_cancel_session(struct executor *executor, int64_t session);
void running_job_answer_tool(struct running_job *job, int64_t call, struct message *answer);
/* Destroys its sandbox and sends nothing. */
void running_job_abandon(struct running_job *job);
