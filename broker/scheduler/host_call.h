/*
 * A job's calls of functions in its client. A call is recorded before the client sees it, and an answer
 * before the job does. Both are untrusted JSON that is only scanned, never parsed.
 */
#pragma once

#include "broker/scheduler/task.h"

/* For the executor's `tool_call`. */
void host_call_start(struct task *task, const struct message *message);
/* For a client's `tool_result`. One that no call is waiting for is dropped. */
void host_call_answer(struct task *task, const json_t *fields, struct bytes answer);
/* Sends the unanswered calls to the caller that has just joined. */
void host_calls_repeat(struct task *task);
void host_calls_drop(struct task *task);
