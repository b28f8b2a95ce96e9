/*
 * Checks the runner's `done` message. The job shares the runner's process, so every byte may be forged: only
 * fields of the right shape are copied, and none of them says anything that the job could not have made true.
 */
#pragma once

#include "executor/sandbox/job_limits.h"
#include "protocol/runner_messages.h"

/*
 * Fills `result` (text, error, results, files, entries, processes and what goes with them), which then
 * borrows from `done`, and adds to `denials`. Returns the reply, with its exit code and its usage within
 * bounds. Returns NULL, and changes nothing, if the message is not one that the runner sends.
 */
const struct runner_reply *runner_reply_read(struct message *done, const struct job_limits *limits,
                                             struct result *result, struct denials *denials,
                                             struct error *err);
