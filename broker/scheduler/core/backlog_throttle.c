#include <sys/param.h>

#include "broker/scheduler/core/core.h"

enum {
    /* About as long as an agent takes over its next block. */
    QUIET_US = 5 * US_PER_SECOND,
    /* A core for the job, and one for the roles that serve it. */
    SLOTS_PER_BOOST = 2,
    /* Bulk work is counted in time, about three times what it takes the roles. These are in bytes a
     * microsecond. */
    MOVED_RATE = 64,
    STORED_RATE = 32,
    MESSAGE_US = 50,
    SESSION_US = 4 * US_PER_MS, /* to start or to destroy its sandbox */
    GATE_FACTOR = 3,
    /* How far ahead of the clock it may get: before it is a backlog, before it is paced, and at most. */
    BULK_US = 20 * US_PER_MS,
    BURST_US = US_PER_SECOND,
    MAX_AHEAD_US = 4 * US_PER_SECOND
};

static bool has_backlog(const struct tenant *tenant)
{
    /* Every turn asks this of every tenant, and counting walks all workers. */
    return tenant->moves_bulk ||
           (tenant->admitted > 0 && tenant->admitted > workers_count_slots(&tenant->core->workers));
}

void throttle_on_arrival(struct tenant *tenant, struct boost *boost, int64_t now_us)
{
    if (!has_backlog(tenant) && boost_ask(&tenant->core->boosts, boost, &tenant->boosts, now_us))
        tenant->quiet_until_us = now_us + QUIET_US;
}

/* Returns when that next changes by itself, or 0. */
static int64_t update_bulk(struct tenant *tenant, int64_t now_us)
{
    tenant->moves_bulk = tenant->bulk_until_us > now_us + BULK_US;
    tenant->is_past_burst = tenant->bulk_until_us > now_us + BURST_US;
    return tenant->moves_bulk ? tenant->bulk_until_us - (tenant->is_past_burst ? BURST_US : BULK_US) : 0;
}

void throttle_on_work(struct tenant *tenant, struct bulk_work work, int64_t now_us)
{
    int64_t cost_us = MESSAGE_US + (int64_t)work.moved_bytes / MOVED_RATE + work.stored_bytes / STORED_RATE +
                      work.sessions * SESSION_US + work.gate_us * GATE_FACTOR;

    tenant->bulk_until_us = MIN(MAX(tenant->bulk_until_us, now_us) + cost_us, now_us + MAX_AHEAD_US);
    update_bulk(tenant, now_us);
}

static int64_t earlier(int64_t a_us, int64_t b_us)
{
    return a_us && b_us ? MIN(a_us, b_us) : MAX(a_us, b_us);
}

int64_t throttle_advance(struct core *core, int64_t now_us)
{
    int64_t next_us = boosts_expire(&core->boosts, now_us);
    int64_t kept_until_us = 0;
    bool any_backlog = false;
    struct tenant *tenant;

    core->throttle.has_quiet_tenant = false;
    LIST_FOREACH (tenant, &core->tenants, next) {
        next_us = earlier(next_us, update_bulk(tenant, now_us));
        if (has_backlog(tenant)) {
            any_backlog = true;
            tenant->quiet_until_us = 0;
        }
        core->throttle.has_quiet_tenant |= tenant->quiet_until_us > now_us;
        if (tenant->working == 0)
            kept_until_us = MAX(kept_until_us, tenant->quiet_until_us);
    }
    core->throttle.keeps_a_slot = kept_until_us > now_us;
    if (core->throttle.keeps_a_slot)
        next_us = earlier(next_us, kept_until_us);
    return any_backlog ? next_us : 0;
}

static int64_t count_boosts_ahead(const struct tenant *tenant)
{
    return boosts_count_ahead(&tenant->core->boosts, &tenant->boosts);
}

int64_t throttle_count_kept_slots(const struct tenant *tenant)
{
    /* A tenant can stay quiet for ever, so that must not cost another its last slot. */
    bool keeps_one = tenant->core->throttle.keeps_a_slot && tenant->working > 0;

    return has_backlog(tenant) ? MAX(SLOTS_PER_BOOST * count_boosts_ahead(tenant), keeps_one) : 0;
}

bool throttle_paces(const struct tenant *tenant)
{
    return tenant->is_past_burst && tenant->core->throttle.has_quiet_tenant;
}

bool throttle_holds_back(const struct tenant *tenant)
{
    return count_boosts_ahead(tenant) > 0 && has_backlog(tenant);
}

bool throttle_steps_back(const struct tenant *tenant)
{
    return tenant->core->throttle.has_quiet_tenant && has_backlog(tenant);
}
