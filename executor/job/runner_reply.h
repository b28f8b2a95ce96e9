/*
 * Reads the runner's `done` message. The job shares the runner's process, so every byte may be forged: only
 * fields of the right shape are copied, and none of them says anything that the job could not have made true.
 */
#pragma once

#include "executor/job/job_limits.h"
#include "protocol/message.h"

/* Why the runner thinks that the block failed. */
enum report_cause {
    CAUSE_NONE,
    CAUSE_MEMORY,
    CAUSE_DISK,
    CAUSE_SYNTAX,      /* CPython could not compile it */
    CAUSE_UNSEEN_NAME, /* CPython reads a name in it that the gate did not */
};

struct report {
    int exit_code;
    enum report_cause cause;
    json_t *error;  /* {name, value, traceback}, or NULL; owned by the result */
    int64_t cpu_us; /* these two serve only where no cgroup measures */
    int64_t peak_memory_bytes;
};

/*
 * Fills `result` (text, error, results, files, omitted_files, entries, truncated) and adds to `denials`. The
 * message's parts are the files. Fails, and changes nothing, if the message is not one that the runner sends.
 */
int report_read(const struct message *done, const struct job_limits *limits, json_t *result, json_t *denials,
                struct report *report, struct error *err);
