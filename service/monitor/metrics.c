#include "service/monitor/metrics.h"

#include "common/clock.h"

#define PREFIX "lockgate_"
/* Every digit of a count, and no noise after a fraction. */
#define NUMBER "%.15g"

/*
 * A metric with a sample for each item of a list. Label values need no escaping: they are tenants' names,
 * which the config limits, and lockgate's own words.
 */
#define APPEND_EACH(out, metric, type, label, list, member, help)                           \
    do {                                                                                    \
        declare(out, metric, type, help);                                                   \
        FOR_EACH (item, list)                                                               \
            buffer_printf(out, PREFIX metric "{" label "=\"%s\"} " NUMBER "\n", item->name, \
                          (double)item->member);                                            \
    } while (0)

static void declare(struct buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help, name, type);
}

static void append_one(struct buffer *out, const char *name, const char *type, int64_t value,
                       const char *help)
{
    declare(out, name, type, help);
    buffer_printf(out, PREFIX "%s " NUMBER "\n", name, (double)value);
}

static void append_service(struct buffer *out, const struct description *service)
{
    append_one(out, "start_time_seconds", "gauge", service->started.value, "When the service started.");
    append_one(out, "gate_enabled", "gauge", service->settings.gate, "0 under --no-gate.");
    append_one(out, "reloads_total", "counter", service->reloads.value, "Reloads that came into force.");
    append_one(out, "failed_reloads_total", "counter", service->failed_reloads.value,
               "Reloads that were refused.");
    APPEND_EACH(out, "role_ready", "gauge", "role", service->roles, ready, "1 while the role is working.");
    APPEND_EACH(out, "role_restarts_total", "counter", "role", service->roles, restarts,
                "Times the role was replaced.");
}

static void append_stage(struct buffer *out, const struct histogram *stage)
{
    double so_far = 0;

    for (size_t i = 0; i < HISTOGRAM_BOUND_COUNT; i++) {
        so_far += (double)stage->buckets[i];
        buffer_printf(out, PREFIX "stage_seconds_bucket{stage=\"%s\",le=\"" NUMBER "\"} " NUMBER "\n",
                      stage->name, (double)histogram_bounds_us[i] / US_PER_SECOND, so_far);
    }
    buffer_printf(out, PREFIX "stage_seconds_bucket{stage=\"%s\",le=\"+Inf\"} " NUMBER "\n", stage->name,
                  (double)stage->count);
    buffer_printf(out, PREFIX "stage_seconds_sum{stage=\"%s\"} " NUMBER "\n", stage->name,
                  (double)stage->sum_us / US_PER_SECOND);
    buffer_printf(out, PREFIX "stage_seconds_count{stage=\"%s\"} " NUMBER "\n", stage->name,
                  (double)stage->count);
}

static void append_stats(struct buffer *out, const struct stats_message *stats)
{
    append_one(out, "slots", "gauge", stats->slots, "Jobs that can run at once, on all hosts.");
    append_one(out, "workers", "gauge", stats->workers, "Workers that have joined from other hosts.");
    APPEND_EACH(out, "queued_jobs", "gauge", "tenant", stats->tenants, queued, "Jobs that wait to run.");
    APPEND_EACH(out, "queued_bytes", "gauge", "tenant", stats->tenants, queued_bytes,
                "Size of the jobs that wait.");
    APPEND_EACH(out, "running_jobs", "gauge", "tenant", stats->tenants, running, "Jobs that hold a slot.");
    APPEND_EACH(out, "sessions", "gauge", "tenant", stats->tenants, sessions, "Open sessions.");
    APPEND_EACH(out, "cpu_seconds_total", "counter", "tenant", stats->tenants, cpu_seconds,
                "CPU time that jobs used.");
    declare(out, "results_total", "counter", "Jobs answered, refusals included.");
    FOR_EACH (tenant, stats->tenants)
        for (size_t status = 0; status < STATUS_COUNT; status++)
            if (tenant->results[status] != 0)
                buffer_printf(out, PREFIX "results_total{tenant=\"%s\",status=\"%s\"} " NUMBER "\n",
                              tenant->name, status_names[status], (double)tenant->results[status]);
    declare(out, "stage_seconds", "histogram", "Time that jobs spent in each stage.");
    FOR_EACH (stage, stats->stages)
        append_stage(out, stage);
}

void metrics_append(struct buffer *out, const struct monitor_answer *state)
{
    declare(out, "build_info", "gauge", "The version, as a label.");
    buffer_append_string(out, PREFIX "build_info{version=\"" LOCKGATE_VERSION "\"} 1\n");
    append_one(out, "ready", "gauge", monitor_answer_is_ready(state),
               "1 while the service takes jobs and has all its roles.");
    /* What is not known is left out: a zero would look like a counter's reset. */
    if (state->service)
        append_service(out, state->service);
    if (state->stats)
        append_stats(out, state->stats);
}
