/* What each tenant uses of this host. */
#pragma once

#include <sys/queue.h>

#include "common/table.h"
#include "executor/job/activity.h"
#include "protocol/field.h"

/* It is kept when the tenant has no job, so that a pause does not refill `checks`. */
struct tenant_load {
    LIST_ENTRY(tenant_load) siblings;
    char *name;
    int64_t jobs;
    int64_t waiting;
    int64_t sessions; /* with those being opened, and those closed but not yet destroyed */
    struct check_budget checks;
};

/* Start as {0}. */
struct tenant_loads {
    struct table by_name;
    LIST_HEAD(, tenant_load) all;
};

/* Made on first need, and valid until the release. */
struct tenant_load *tenant_load_of(struct tenant_loads *loads, const char *name);
void tenant_loads_release(struct tenant_loads *loads);

/*
 * Whether the last of `load`'s sessions fits among the host's `max_sessions`. Half of those are in equal
 * parts for the tenants, and the rest go to whoever comes first. `names` are the tenants that are known to
 * exist.
 */
bool tenant_load_fits(const struct tenant_loads *loads, const struct tenant_load *load, struct texts names,
                      int64_t max_sessions);
