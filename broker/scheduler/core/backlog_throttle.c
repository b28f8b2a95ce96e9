#include <sys/param.h>

#include "broker/scheduler/core/core.h"

enum {
    /* About as long as an agent takes over its next block. */
    QUIET_US = 5 * US_PER_SECOND,
    /* A core for the job, and one for the roles that serve it. */
    SLOTS_PER_BOOST = 2
};

static bool has_backlog(const struct tenant *tenant)
{
    /* Every turn asks this of every tenant, and counting walks all workers. */
    return tenant->admitted > 0 && tenant->admitted > workers_count_slots(&tenant->core->workers);
}

void throttle_on_arrival(struct tenant *tenant, struct boost *boost, int64_t now_us)
{
    if (!has_backlog(tenant) && boost_ask(&tenant->core->boosts, boost, &tenant->boosts, now_us))
        tenant->quiet_until_us = now_us + QUIET_US;
}

int64_t throttle_advance(struct core *core, int64_t now_us)
{
    int64_t next_us = boosts_expire(&core->boosts, now_us);
    int64_t kept_until_us = 0;
    bool any_backlog = false;
    struct tenant *tenant;

    core->throttle.has_quiet_tenant = false;
    LIST_FOREACH (tenant, &core->tenants, next) {
        if (has_backlog(tenant)) {
            any_backlog = true;
            tenant->quiet_until_us = 0;
        }
        core->throttle.has_quiet_tenant |= tenant->quiet_until_us > now_us;
        if (tenant->running == 0)
            kept_until_us = MAX(kept_until_us, tenant->quiet_until_us);
    }
    core->throttle.keeps_a_slot = kept_until_us > now_us;
    if (core->throttle.keeps_a_slot && (!next_us || kept_until_us < next_us))
        next_us = kept_until_us;
    return any_backlog ? next_us : 0;
}

static int64_t count_boosts_ahead(const struct tenant *tenant)
{
    return boosts_count_ahead(&tenant->core->boosts, &tenant->boosts);
}

int64_t throttle_count_kept_slots(const struct tenant *tenant)
{
    /* A tenant can stay quiet for ever, so that must not cost another its last slot. */
    bool keeps_one = tenant->core->throttle.keeps_a_slot && tenant->running > 0;

    return has_backlog(tenant) ? MAX(SLOTS_PER_BOOST * count_boosts_ahead(tenant), keeps_one) : 0;
}

bool throttle_holds_back(const struct tenant *tenant)
{
    return count_boosts_ahead(tenant) > 0 && has_backlog(tenant);
}

bool throttle_steps_back(const struct tenant *tenant)
{
    return tenant->core->throttle.has_quiet_tenant && has_backlog(tenant);
}
