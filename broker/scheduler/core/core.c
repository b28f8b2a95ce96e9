#include "broker/scheduler/core/core.h"

enum {
    /* Of one tenant. Enough to share a commit, and few enough that another's job is not far behind. */
    ADMISSIONS_AT_ONCE = 32
};

void core_init(struct core *core)
{
    *core = (struct core){.gate_queue.turns = fair_new(), .slot_queue = fair_new()};
    TAILQ_INIT(&core->jobs);
    TAILQ_INIT(&core->workers);
    TAILQ_INIT(&core->sessions.live);
    TAILQ_INIT(&core->sessions.reporting);
    TAILQ_INIT(&core->sessions.ended);
    boosts_init(&core->boosts);
}

void core_configure(struct core *core, struct settings *settings)
{
    struct tenant *tenant;

    settings_release(&core->settings);
    core->settings = settings;
    FOR_EACH (wanted, settings->tenants)
        tenant_named(core, wanted->name);
    LIST_FOREACH (tenant, &core->tenants, next) {
        tenant->settings = MAP_FIND(settings->tenants, tenant->name);
        tenant->quota = tenant->settings ? tenant->settings->quota : (struct quota){0};
        tenant->user_quota = tenant->settings ? tenant->settings->user_quota : (struct quota){0};
    }
}

void core_release(struct core *core)
{
    sessions_release(&core->sessions);
    while (!LIST_EMPTY(&core->tenants))
        tenant_delete(LIST_FIRST(&core->tenants));
    while (!TAILQ_EMPTY(&core->workers))
        worker_delete(&core->workers, TAILQ_FIRST(&core->workers));
    fair_delete(core->gate_queue.turns);
    fair_delete(core->slot_queue);
    settings_release(&core->settings);
}

static enum fair_access may_admit(void *context, const char *name, const char *lane)
{
    const struct tenant *tenant = tenant_named(context, name);
    bool is_held_back =
        tenant->admitting >= ADMISSIONS_AT_ONCE || throttle_holds_back(tenant) || throttle_paces(tenant);

    /* Every tenant waits for the jobs that go alone, so nothing holds those back. */
    if (is_held_back && tenant->core->gate_queue.suspects == 0)
        return FAIR_CLOSED;
    return gate_queue_has_room(tenant, lane) ? FAIR_OPEN : FAIR_CLOSED;
}

struct job *core_next_for_gate(struct core *core)
{
    return fair_pop(core->gate_queue.turns, may_admit, core);
}

struct demand core_describe_demand(const struct tenant *tenant, const char *profile_name)
{
    const struct settings *settings = tenant->core->settings;
    const struct profile *profile = MAP_FIND(settings->profiles, profile_name);

    return (struct demand){
        .profile = profile_name,
        .memory_mib = profile ? profile->limits.memory_mib : 0,
        .has_rivals = settings->tenants.count > 1,
        .tenant_runs = tenant->running > 0,
        .tenant_works = tenant->working > 0,
    };
}

static enum fair_access has_slot(void *context, const char *name, const char *lane)
{
    struct core *core = context;
    const struct tenant *tenant = tenant_named(core, name);
    struct demand demand = core_describe_demand(tenant, workers_profile_of_lane(lane));
    const struct worker *worker = workers_find_for_lane(&core->workers, lane, &demand);

    if (!worker || tenant->congested || throttle_paces(tenant) ||
        tenant->held_size > core->settings->queue.mib * (int64_t)MIB)
        return FAIR_CLOSED;

    int64_t kept_free = worker->leaving ? 0 : throttle_count_kept_slots(tenant);
    return kept_free > 0 && workers_count_free_slots(&core->workers) <= kept_free ? FAIR_YIELDING : FAIR_OPEN;
}

struct job *core_next_for_slot(struct core *core)
{
    return fair_pop(core->slot_queue, has_slot, core);
}
