#include "service/monitor/metrics.h"

#include <string.h>

#include "common/clock.h"
#include "protocol/histogram.h"

#define PREFIX "lockgate_"
/* Every digit of a count, and no noise after a fraction. */
#define NUMBER "%.15g"

/* Label values need no escaping: they are tenants' names, which the config limits, and lockgate's own words.
 */
static const struct metric {
    const char *name;
    const char *type;
    const char *source; /* "service" or "stats" */
    const char *group;  /* optional: a map in the source, with one sample for each member */
    const char *label;
    const char *key;
    const char *help;
} metrics[] = {
    {"start_time_seconds", "gauge", "service", NULL, NULL, "started", "When the service started."},
    {"gate_enabled", "gauge", "service", NULL, NULL, "gate", "0 under --no-gate."},
    {"reloads_total", "counter", "service", NULL, NULL, "reloads", "Reloads that came into force."},
    {"failed_reloads_total", "counter", "service", NULL, NULL, "failed_reloads",
     "Reloads that were refused."},
    {"role_ready", "gauge", "service", "roles", "role", "ready", "1 while the role is working."},
    {"role_restarts_total", "counter", "service", "roles", "role", "restarts",
     "Times the role was replaced."},
    {"slots", "gauge", "stats", NULL, NULL, "slots", "Jobs that can run at once, on all hosts."},
    {"workers", "gauge", "stats", NULL, NULL, "workers", "Workers that have joined from other hosts."},
    {"queued_jobs", "gauge", "stats", "tenants", "tenant", "queued", "Jobs that wait to run."},
    {"queued_bytes", "gauge", "stats", "tenants", "tenant", "queued_bytes", "Size of the jobs that wait."},
    {"running_jobs", "gauge", "stats", "tenants", "tenant", "running", "Jobs that hold a slot."},
    {"sessions", "gauge", "stats", "tenants", "tenant", "sessions", "Open sessions."},
    {"cpu_seconds_total", "counter", "stats", "tenants", "tenant", "cpu_seconds", "CPU time that jobs used."},
};

bool metrics_is_ready(const json_t *service)
{
    const char *name;
    json_t *role;

    json_object_foreach (json_object_get(service, "roles"), name, role)
        if (!json_get_bool(role, "ready"))
            return false;
    return strcmp(json_get_string(service, "phase"), "ready") == 0;
}

static void declare(struct buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help, name, type);
}

static double sample(const json_t *object, const char *key)
{
    return json_get_bool(object, key) ? 1 : json_get_number(object, key);
}

static void append_metric(struct buffer *out, const struct metric *metric, const json_t *source)
{
    const char *name;
    json_t *member;

    declare(out, metric->name, metric->type, metric->help);
    if (!metric->group) {
        buffer_printf(out, PREFIX "%s " NUMBER "\n", metric->name, sample(source, metric->key));
        return;
    }
    json_object_foreach (json_object_get(source, metric->group), name, member)
        buffer_printf(out, PREFIX "%s{%s=\"%s\"} " NUMBER "\n", metric->name, metric->label, name,
                      sample(member, metric->key));
}

static void append_results(struct buffer *out, json_t *tenants)
{
    const char *name;
    const char *status;
    json_t *tenant;
    json_t *count;

    declare(out, "results_total", "counter", "Jobs answered, refusals included.");
    json_object_foreach (tenants, name, tenant)
        json_object_foreach (json_object_get(tenant, "results"), status, count)
            buffer_printf(out, PREFIX "results_total{tenant=\"%s\",status=\"%s\"} " NUMBER "\n", name, status,
                          json_number_value(count));
}

static void append_stage(struct buffer *out, const char *stage, const json_t *histogram)
{
    double count = json_get_number(histogram, "count");
    double so_far = 0;

    for (size_t i = 0; i < HISTOGRAM_BOUND_COUNT; i++) {
        so_far += json_number_value(json_array_get(json_object_get(histogram, "buckets"), i));
        buffer_printf(out, PREFIX "stage_seconds_bucket{stage=\"%s\",le=\"" NUMBER "\"} " NUMBER "\n", stage,
                      (double)old_histogram_bounds_us[i] / US_PER_SECOND, so_far);
    }
    buffer_printf(out, PREFIX "stage_seconds_bucket{stage=\"%s\",le=\"+Inf\"} " NUMBER "\n", stage, count);
    buffer_printf(out, PREFIX "stage_seconds_sum{stage=\"%s\"} " NUMBER "\n", stage,
                  json_get_number(histogram, "sum_us") / US_PER_SECOND);
    buffer_printf(out, PREFIX "stage_seconds_count{stage=\"%s\"} " NUMBER "\n", stage, count);
}

void metrics_append(struct buffer *out, const json_t *status)
{
    const json_t *service = json_object_get(status, "service");
    const json_t *stats = json_object_get(status, "stats");
    const char *stage;
    json_t *histogram;

    declare(out, "build_info", "gauge", "The version, as a label.");
    buffer_append_string(out, PREFIX "build_info{version=\"" LOCKGATE_VERSION "\"} 1\n");
    declare(out, "ready", "gauge", "1 while the service takes jobs and has all its roles.");
    buffer_printf(out, PREFIX "ready %d\n", metrics_is_ready(service));
    /* What is not known is left out: a zero would look like a counter's reset. */
    for (const struct metric *metric = metrics; metric < metrics + COUNT_OF(metrics); metric++)
        if (json_is_object(json_object_get(status, metric->source)))
            append_metric(out, metric, json_object_get(status, metric->source));
    if (!json_is_object(stats))
        return;
    append_results(out, json_object_get(stats, "tenants"));
    declare(out, "stage_seconds", "histogram", "Time that jobs spent in each stage.");
    json_object_foreach (json_object_get(stats, "stages"), stage, histogram)
        append_stage(out, stage, histogram);
}
