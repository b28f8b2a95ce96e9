/*
 * How a tenant with a backlog gives way to quiet tenants. It has a backlog while more of its jobs are ready
 * than the workers have slots. A tenant is quiet for some seconds after one of its jobs got a boost
 * (priority_boost.h), unless it has had a backlog since.
 *
 *   While a tenant is quiet    the executor has a backlog's jobs step back
 *   ... and runs nothing       a backlog that has a slot leaves another free
 *   While a boost is held      it leaves more slots free, and its requests wait at the broker and the gate
 *
 * A tenant that gives the shared roles bulk work counts as having a backlog too. While another is quiet it is
 * also paced: after a burst, its requests, jobs and fetches wait until time has made up for the last ones.
 *
 * A slot that a backlog leaves free is still shared by fair.h's order: see FAIR_YIELDING.
 */
#pragma once

#include "broker/scheduler/core/tenant.h"

/* What holds for one turn of the scheduler's loop. */
struct backlog_throttle {
    bool has_quiet_tenant;
    bool keeps_a_slot; /* for a quiet tenant that has none */
};

/* What the roles have just done for a tenant, outside its slots. */
struct bulk_work {
    size_t moved_bytes;
    int64_t stored_bytes;
    int64_t sessions; /* opened or closed */
    int64_t gate_us;
};

void throttle_on_arrival(struct tenant *tenant, struct boost *boost, int64_t now_us);
void throttle_on_work(struct tenant *tenant, struct bulk_work work, int64_t now_us);
/* Call before starting any work. Returns when a backlog may next go on, or 0. */
int64_t throttle_advance(struct core *core, int64_t now_us);

/* How many slots this tenant must leave free. */
int64_t throttle_count_kept_slots(const struct tenant *tenant);
/* Whether the broker and the gate should leave this tenant's requests waiting. */
bool throttle_holds_back(const struct tenant *tenant);
/* Whether it must give the roles no more work for now. */
bool throttle_paces(const struct tenant *tenant);
/* Whether this tenant's jobs should leave the processor to the roles. */
bool throttle_steps_back(const struct tenant *tenant);
