/* Decides a job's status, and words it for a model. Pure: the supervisor gathers the facts. */
#pragma once

#include "executor/job/runner_reply.h"
#include "executor/launcher/cgroup.h"

/* Why the supervisor stepped in, if it did. The first reason stands. */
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

struct outcome {
    enum intervention intervention;
    const char *detail;          /* of a violation or failure */
    struct cgroup_usage usage;   /* this job's share */
    const struct report *report; /* NULL if the runner sent none */
    int wait_status;             /* counts only without a report or an intervention */
    /* The gate is on, and no code has run in the sandbox yet, so the report can only be the runner's own. */
    bool may_reject;
};

/* Sets status, exit_code, limit and error in a result that report_read may have filled. */
void outcome_apply(const struct outcome *outcome, const struct job_limits *limits, json_t *result);
