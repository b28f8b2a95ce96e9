#include "broker/scheduler/status.h"

#include "broker/scheduler/policy.h"
#include "broker/scheduler/scheduler.h"
#include "common/clock.h"
#include "protocol/json_result.h"

static json_t *describe_load(const struct tenant *tenant)
{
    return json_pack("{sI sI sI sI sf so}", "queued", (json_int_t)tenant->waiting.count, "queued_bytes",
                     (json_int_t)tenant->waiting.size, "running", (json_int_t)tenant->running, "sessions",
                     (json_int_t)tenant->sessions, "cpu_seconds", tenant->cpu_seconds, "results",
                     json_deep_copy(tenant->results));
}

static json_t *digest_of_rules(const struct scheduler *scheduler, const json_t *owner)
{
    return json_object_get(json_object_get(scheduler->settings, "rule_digests"),
                           json_get_string(owner, "rules"));
}

/* Without the host's paths. */
static json_t *describe_profiles(const struct tenant *tenant)
{
    const json_t *all = json_object_get(tenant->scheduler->settings, "profiles");
    json_t *described = json_object();
    const json_t *name;
    size_t index;

    json_array_foreach (json_object_get(tenant->settings, "profiles"), index, name) {
        const json_t *profile = json_object_get(all, json_string_value(name));

        json_object_set_new(described, json_string_value(name),
                            json_pack("{sO? sO? sO?}", "backend", json_object_get(profile, "backend"),
                                      "limits", json_object_get(profile, "limits"), "rules_digest",
                                      digest_of_rules(tenant->scheduler, profile)));
    }
    return described;
}

json_t *status_for_tenant(const struct tenant *tenant)
{
    const struct scheduler *scheduler = tenant->scheduler;
    json_t *result = json_result_new();

    json_object_set_new(
        result, "service",
        json_pack("{ss sb ss sO? ss so sO? sI sb so}", "version", LOCKGATE_VERSION, "gate", scheduler->gate,
                  "tenant", tenant->name, "rules_digest", digest_of_rules(scheduler, tenant->settings),
                  "default_profile", policy_default_profile(tenant->settings), "profiles",
                  describe_profiles(tenant), "sessions", json_object_get(scheduler->settings, "sessions"),
                  "slots", (json_int_t)fleet_count_slots(&scheduler->fleet), "draining",
                  scheduler->drain != DRAIN_NONE, "load", describe_load(tenant)));
    return result;
}

static json_t *describe_stages(const struct scheduler *scheduler)
{
    static const char *const names[TASK_STATE_COUNT] = {
        [TASK_AT_GATE] = "gate",    [TASK_ADMITTING] = "admit",  [TASK_AWAITING_SLOT] = "queue",
        [TASK_RUNNING] = "execute", [TASK_FINISHING] = "record",
    };
    json_t *stages = json_object();

    for (size_t i = 0; i < TASK_STATE_COUNT; i++)
        if (names[i])
            json_object_set_new(stages, names[i], histogram_describe(&scheduler->time_in_state[i]));
    json_object_set_new(stages, "total", histogram_describe(&scheduler->total_time));
    return stages;
}

static void on_message(void *context, struct message *message)
{
    struct scheduler *scheduler = context;
    json_t *tenants = json_object();
    const struct worker *worker;
    const struct tenant *tenant;
    json_int_t remote = 0;

    message_delete(message); /* it is always `stats` */
    TAILQ_FOREACH (worker, &scheduler->fleet.workers, next)
        remote += worker->number != 0;
    LIST_FOREACH (tenant, &scheduler->tenants, next)
        if (tenant->settings)
            json_object_set_new(tenants, tenant->name, describe_load(tenant));
    link_send(scheduler->monitor,
              json_pack("{ss sI sI so so}", "type", "stats", "slots",
                        (json_int_t)fleet_count_slots(&scheduler->fleet), "workers", remote, "tenants",
                        tenants, "stages", describe_stages(scheduler)),
              NULL, 0);
}

static void on_close(void *context, const struct error *why)
{
    struct scheduler *scheduler = context;

    (void)why;
    link_delete(scheduler->monitor);
    scheduler->monitor = NULL;
}

void status_attach(struct scheduler *scheduler, int fd)
{
    on_close(scheduler, NULL);
    scheduler->monitor = scheduler_link(scheduler, fd, on_message, on_close);
}
