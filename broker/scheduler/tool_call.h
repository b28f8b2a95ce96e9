/*
 * A job's calls of functions in its client. A call is recorded before the client sees it, and an answer
 * before the job does. Both are untrusted JSON that is only scanned, never parsed.
 */
#pragma once

#include "broker/scheduler/core/job.h"
#include "protocol/executor_messages.h"

void tool_call_start(struct job *job, const struct tool_call_message *asked, struct message *message);
/* For a client's `tool_result`. One that no call is waiting for is dropped. */
void tool_call_answer(struct job *job, int64_t number, struct message *message);
/* Sends the unanswered calls to the client that has just joined. */
void tool_calls_repeat(struct job *job);
void tool_calls_drop(struct job *job);
