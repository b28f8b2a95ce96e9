#include "protocol/status.h"

const int64_t histogram_bounds_us[HISTOGRAM_BOUND_COUNT] = {
    100, 250, 500, 1000, 2500, 5000, 10000, 25000, 100000, 250000, 1000000, 5000000, 30000000, 300000000,
};

void histogram_add(struct histogram *histogram, int64_t span_us)
{
    size_t bucket = 0;

    while (bucket < HISTOGRAM_BOUND_COUNT && span_us > histogram_bounds_us[bucket])
        bucket++;
    histogram->buckets[bucket]++;
    histogram->count++;
    histogram->sum_us += span_us;
}

static const struct field histogram_fields[] = {
    FIELD(histogram, count), FIELD(histogram, sum_us), FIELD_COUNTS(histogram, buckets), {0}};

static const struct field tenant_load_fields[] = {
    FIELD(tenant_load, queued),
    FIELD(tenant_load, queued_bytes),
    FIELD(tenant_load, running),
    FIELD(tenant_load, sessions),
    FIELD(tenant_load, cpu_seconds, .always_real = true),
    FIELD_COUNTS(tenant_load, results, .names = status_names),
    {0},
};

const struct field stats_fields[] = {
    FIELD(stats_message, slots),
    FIELD(stats_message, workers),
    FIELD(stats_message, refusal, .absent = LEFT_OUT),
    FIELD_MAP(stats_message, tenants, tenant_load_fields, .absent = LEFT_OUT),
    FIELD_MAP(stats_message, stages, histogram_fields, .absent = LEFT_OUT),
    {0},
};
const struct message_type stats_message = {"stats", stats_fields, sizeof(struct stats_message)};

static const struct field profile_status_fields[] = {
    FIELD(profile_status, backend),
    FIELD_STRUCT(profile_status, limits, limits_fields),
    FIELD(profile_status, rules_digest, .absent = AS_NULL),
    FIELD(profile_status, workspace),
    FIELD(profile_status, network),
    {0},
};

const struct field service_status_fields[] = {
    FIELD(service_status, version),
    FIELD(service_status, gate),
    FIELD(service_status, tenant),
    FIELD(service_status, rules_digest, .absent = AS_NULL),
    FIELD(service_status, default_profile),
    FIELD_MAP(service_status, profiles, profile_status_fields),
    FIELD_POINTER(service_status, sessions, session_limits_fields),
    FIELD(service_status, slots),
    FIELD(service_status, max_running),
    FIELD(service_status, draining),
    FIELD_STRUCT(service_status, load, tenant_load_fields),
    {0},
};
