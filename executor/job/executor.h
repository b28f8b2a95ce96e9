/* The executor's state, shared by its jobs and sessions. role.c owns it. */
#pragma once

#include "executor/host/memory.h"
#include "executor/job/tenant_load.h"
#include "executor/job/tool_check.h"
#include "executor/packages/packages.h"
#include "executor/pool/pool_manager.h"

struct executor {
    struct role *role;
    struct event_base *loop;
    struct settings *settings;
    struct link *scheduler; /* NULL while there is none */
    struct launcher_client launcher;
    struct pool_manager *pools;
    struct pool_request probe;
    struct packages packages;
    struct memory_report *memory_report;
    bool single_use; /* `lockgate run`: the first job may be the only one, so none is prepared for */
    int root_errno;  /* from executor_confine */
    int64_t descriptor_limit;
    struct tenant_loads tenant_loads;
    struct tool_checks tool_checks;
    TAILQ_HEAD(, running_job) jobs; /* the oldest first */
    TAILQ_HEAD(, session_sandbox) sessions;
    TAILQ_HEAD(, session_sandbox) closed_sessions; /* whose sandboxes are still to be destroyed */
    struct timer *closing;
};
