/* The executor's state, shared by its jobs and sessions. role.c owns it. */
#pragma once

#include "executor/job/cpu_priority.h"
#include "executor/packages/packages.h"
#include "executor/pool/pools.h"

struct supervisor {
    struct role *role;
    struct event_base *loop;
    struct link *scheduler; /* NULL while there is none */
    struct pools *pools;
    struct packages *packages;
    json_t *profiles;
    size_t slots;
    bool single_use; /* `lockgate run`: the first job may be the only one, so nothing is started for a second
                      */
    TAILQ_HEAD(, job) jobs;
    TAILQ_HEAD(, pace) paces; /* the oldest first */
    TAILQ_HEAD(, session) sessions;
};
