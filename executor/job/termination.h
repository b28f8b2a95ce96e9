/* Decides a job's status, and words it for a model. Pure: the executor gathers the facts. */
#pragma once

#include "executor/launcher/cgroup.h"
#include "executor/sandbox/runner_reply.h"

/* Why the executor stepped in, if it did. The first reason stands. */
enum intervention {
    INTERVENTION_NONE,
    INTERVENTION_TIMEOUT,
    INTERVENTION_CANCEL,
    INTERVENTION_CPU,
    INTERVENTION_MEMORY,
    INTERVENTION_OUTPUT,
    INTERVENTION_VIOLATION,
    INTERVENTION_FAILURE, /* the sandbox broke under it */
};

struct termination {
    enum intervention intervention;
    const char *detail;               /* of a violation or failure */
    struct cgroup_usage usage;        /* this job's share */
    const struct runner_reply *reply; /* NULL if the runner sent none */
    int wait_status;                  /* counts only without a reply or an intervention */
    /* The gate is on, and no code has run in the sandbox yet, so the reply can only be the runner's own. */
    bool may_reject;
};

/* Sets status, exit_code, limit and error in a result that runner_reply_read may have filled. */
void termination_apply(const struct termination *end, const struct job_limits *limits, struct result *result);
