#include <sys/param.h>

#include "broker/scheduler/core/core.h"

enum {
    /* About as long as an agent takes over its next block. */
    QUIET_US = 5 * US_PER_SECOND,
    /* A core for the job, and one for the roles that serve it. */
    SLOTS_PER_BOOST = 2,
    /* In bytes a microsecond. It takes about a third of a core to pass that on and store it. */
    BULK_RATE = 64,
    /* What any message costs the roles, in such bytes. */
    MESSAGE_SIZE = 4 * 1024,
    /* How far ahead of that rate a tenant may be without moving bulk, and the most that is held against it.
     */
    BULK_ALLOWANCE_US = 20 * US_PER_MS,
    MAX_BULK_DEBT_US = 2 * US_PER_SECOND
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

void throttle_on_transfer(struct tenant *tenant, size_t size, int64_t now_us)
{
    int64_t cost_us = (int64_t)((size + MESSAGE_SIZE) / BULK_RATE);

    tenant->bulk_until_us =
        MIN(MAX(tenant->bulk_until_us, now_us - BULK_ALLOWANCE_US) + cost_us, now_us + MAX_BULK_DEBT_US);
    tenant->moves_bulk = tenant->bulk_until_us > now_us;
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
        tenant->moves_bulk = tenant->bulk_until_us > now_us;
        if (tenant->moves_bulk)
            next_us = earlier(next_us, tenant->bulk_until_us);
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
    return tenant->moves_bulk && tenant->core->throttle.has_quiet_tenant;
}

bool throttle_holds_back(const struct tenant *tenant)
{
    return count_boosts_ahead(tenant) > 0 && has_backlog(tenant);
}

bool throttle_steps_back(const struct tenant *tenant)
{
    return tenant->core->throttle.has_quiet_tenant && has_backlog(tenant);
}
