#include "broker/scheduler/courtesy.h"

#include <sys/param.h>

#include "broker/scheduler/scheduler.h"

enum {
    /* About as long as an agent takes over its next block. */
    QUIET_US = 5 * US_PER_SECOND,
    /* A core for the job, and one for the roles that serve it. */
    SLOTS_PER_PASS = 2
};

static bool has_backlog(const struct tenant *tenant)
{
    /* Every turn asks this of every tenant, and counting walks all workers. */
    return tenant->admitted > 0 && tenant->admitted > fleet_count_slots(&tenant->scheduler->fleet);
}

void courtesy_on_arrival(struct task *task, int64_t now_us)
{
    struct tenant *tenant = task->tenant;

    if (!has_backlog(tenant) &&
        precedence_ask(&tenant->scheduler->precedence, &task->pass, &tenant->passes, now_us))
        tenant->quiet_until_us = now_us + QUIET_US;
}

void courtesy_on_start(const struct task *task)
{
    struct scheduler *scheduler = task->tenant->scheduler;

    /* The slot may have been kept for this job. */
    if (scheduler->courtesy.keeps_a_slot && task->tenant->quiet_until_us && task->tenant->running == 1)
        scheduler_wake(scheduler);
}

void courtesy_advance(struct scheduler *scheduler, int64_t now_us)
{
    int64_t pass_ends_us = precedence_expire(&scheduler->precedence, now_us);
    int64_t kept_until_us = 0;
    bool any_backlog = false;
    struct tenant *tenant;

    scheduler->courtesy.has_quiet_tenant = false;
    LIST_FOREACH (tenant, &scheduler->tenants, next) {
        if (has_backlog(tenant)) {
            any_backlog = true;
            tenant->quiet_until_us = 0;
        }
        scheduler->courtesy.has_quiet_tenant |= tenant->quiet_until_us > now_us;
        if (tenant->running == 0)
            kept_until_us = MAX(kept_until_us, tenant->quiet_until_us);
    }
    scheduler->courtesy.keeps_a_slot = kept_until_us > now_us;
    if (any_backlog && pass_ends_us)
        scheduler_wake_at(scheduler, pass_ends_us);
    if (any_backlog && scheduler->courtesy.keeps_a_slot)
        scheduler_wake_at(scheduler, kept_until_us);
}

static int64_t count_passes_ahead(const struct tenant *tenant)
{
    return precedence_count_ahead(&tenant->scheduler->precedence, &tenant->passes);
}

int64_t courtesy_count_kept_slots(const struct tenant *tenant)
{
    /* A tenant can stay quiet for ever, so that must not cost another its last slot. */
    bool keeps_one = tenant->scheduler->courtesy.keeps_a_slot && tenant->running > 0;

    return has_backlog(tenant) ? MAX(SLOTS_PER_PASS * count_passes_ahead(tenant), keeps_one) : 0;
}

bool courtesy_holds_back(const struct tenant *tenant)
{
    return count_passes_ahead(tenant) > 0 && has_backlog(tenant);
}

bool courtesy_steps_back(const struct tenant *tenant)
{
    return tenant->scheduler->courtesy.has_quiet_tenant && has_backlog(tenant);
}
