#include "broker/scheduler/status.h"

#include <string.h>

#include "broker/scheduler/core/policy.h"

static struct tenant_load describe_load(const struct tenant *tenant)
{
    struct tenant_load load = {
        .name = tenant->name,
        .queued = tenant->waiting.count,
        .queued_bytes = tenant->waiting.size,
        .running = tenant->running,
        .sessions = tenant->spending.sessions,
        .cpu_seconds = tenant->cpu_seconds,
    };

    memcpy(load.results, tenant->results, sizeof(load.results));
    return load;
}

/* Where it names none, they depend on the profile. These are its default one's. */
static const char *digest_of_tenant_rules(const struct tenant *tenant)
{
    const struct profile *profile = policy_profile(tenant, policy_default_profile(tenant), IGNORE_ERROR);
    const char *names[MAX_JOB_RULE_SETS] = {0};

    if (profile)
        settings_job_rules(tenant->settings, profile, names);
    return settings_rules_digest(tenant->core->settings, names[0]);
}

void status_answer(struct pending_reply *reply)
{
    const struct tenant *tenant = reply->tenant;
    const struct settings *settings = tenant->core->settings;
    struct result *result = result_new();
    struct service_status status = {
        .version = LOCKGATE_VERSION,
        .gate = settings->gate,
        .tenant = tenant->name,
        .rules_digest = digest_of_tenant_rules(tenant),
        .default_profile = policy_default_profile(tenant),
        .sessions = &settings->sessions,
        .slots = workers_count_slots(&tenant->core->workers),
        .max_running = workers_count_max_running(&tenant->core->workers),
        .draining = scheduler_of(tenant)->drain != DRAIN_NONE,
        .load = describe_load(tenant),
    };

    for (size_t i = 0; tenant->settings && i < tenant->settings->profiles.count; i++) {
        const struct profile *profile = MAP_FIND(settings->profiles, tenant->settings->profiles.items[i]);

        *ARENA_APPEND(&result->memory, &status.profiles) =
            (struct profile_status){profile->name,      backend_names[profile->backend],
                                    profile->limits,    settings_rules_digest(settings, profile->rules),
                                    profile->workspace, profile->network != NULL};
    }

    AUTO_JSON json_t *service = fields_write(service_status_fields, &status, json_object());
    result->service = service;
    pending_reply_answer(reply, result);
}

static void on_message(void *context, struct message *received)
{
    static const char *const stage_names[JOB_STATE_COUNT] = {
        [JOB_AT_GATE] = "gate",    [JOB_ADMITTING] = "admit",  [JOB_QUEUED] = "queue",
        [JOB_RUNNING] = "execute", [JOB_FINISHING] = "record", [JOB_DONE] = "total",
    };
    struct scheduler *scheduler = context;
    const struct core *core = &scheduler->core;
    AUTO_MESSAGE struct message *message = received; /* it is always `stats` */
    struct stats_message stats = {.slots = workers_count_slots(&core->workers),
                                  .refusal = audit_client_refusal(&scheduler->audit)};
    const struct worker *worker;
    const struct tenant *tenant;

    TAILQ_FOREACH (worker, &core->workers, next)
        stats.workers += worker->number != 0;
    LIST_FOREACH (tenant, &core->tenants, next)
        if (tenant->settings)
            *ARENA_APPEND(&message->memory, &stats.tenants) = describe_load(tenant);
    for (size_t state = 0; state < JOB_STATE_COUNT; state++) {
        struct histogram stage = state == JOB_DONE ? core->total_time : core->time_in_state[state];

        stage.name = stage_names[state];
        if (stage.name)
            *ARENA_APPEND(&message->memory, &stats.stages) = stage;
    }
    link_send(scheduler->monitor, message_header(&stats_message, &stats), NULL, 0);
}

static void on_close(void *context, const struct error *why)
{
    link_drop(&((struct scheduler *)context)->monitor, "monitor", why);
}

void status_attach(struct scheduler *scheduler, int fd)
{
    on_close(scheduler, NULL);
    scheduler->monitor = link_to_role(scheduler->loop, fd, on_message, on_close, scheduler);
}
