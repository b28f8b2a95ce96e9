/* The header that tells the runner what to do. docs/internals.md describes it. */
#pragma once

#include "executor/job/job_limits.h"

struct instructions {
    const json_t *request; /* the scheduler's `job` header */
    const struct job_limits *limits;
    bool keep;     /* it is a session's */
    bool announce; /* the runner says when the code starts */
    bool workspace_imports;
    bool limit_by_runner; /* no cgroup limits memory */
    int64_t past_interrupts;
};

json_t *instructions_encode(const struct instructions *instructions);
