/* One job, from the scheduler's request to its result: gets a sandbox, watches it, and ends it. */
#pragma once

#include "executor/supervisor.h"

/* Takes over the `job` message. Exactly one `result` follows, possibly before this returns. */
void job_start(struct supervisor *supervisor, struct message *request);
/* By the request's member `key`, "job" or "session". NULL if there is none. */
struct job *job_find(const struct supervisor *supervisor, const char *key, int64_t number);
/* With `end_session` it ends now, and its session with it; otherwise a session gets a moment to keep its
 * state. */
void job_cancel(struct job *job, bool end_session);
void job_answer_tool(struct job *job, const struct message *answer);
/* Destroys its sandbox and sends nothing. */
void job_abandon(struct job *job);
