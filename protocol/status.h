/* The scheduler's figures: a tenant's own for op `status`, and all of them in the monitor's `stats`. */
#pragma once

#include "protocol/message.h"
#include "protocol/result.h"

enum {
    HISTOGRAM_BOUND_COUNT = 14
};

/* Each bucket's inclusive upper end. One more bucket takes the rest. */
extern const int64_t histogram_bounds_us[HISTOGRAM_BOUND_COUNT];

/* Counts of durations, each in one bucket only. */
struct histogram {
    const char *name;
    int64_t count;
    int64_t sum_us;
    int64_t buckets[HISTOGRAM_BOUND_COUNT + 1];
};

void histogram_add(struct histogram *histogram, int64_t span_us);

struct tenant_load {
    const char *name;
    int64_t queued;
    int64_t queued_bytes;
    int64_t running;
    int64_t sessions;
    double cpu_seconds;
    int64_t results[STATUS_COUNT]; /* jobs answered, refusals included */
};

/* Answers an empty `stats`. Counts start again with the scheduler. An uplink gives only the first two. */
struct stats_message {
    int64_t slots;       /* all that are now on offer */
    int64_t workers;     /* on other hosts */
    const char *refusal; /* why no job can be recorded; or NULL */
    struct LIST_OF(struct tenant_load) tenants;
    struct LIST_OF(struct histogram) stages;
};
extern const struct message_type stats_message;
extern const struct field stats_fields[];

/* Without the host's paths. */
struct profile_status {
    const char *name;
    const char *backend;
    struct limits limits;
    const char *rules_digest;
    bool workspace;
    bool network;
};

struct service_status {
    const char *version;
    bool gate;
    const char *tenant;
    const char *rules_digest;
    const char *default_profile;
    struct LIST_OF(struct profile_status) profiles;
    const struct session_limits *sessions;
    int64_t slots;
    int64_t max_running;
    bool draining;
    struct tenant_load load;
};
extern const struct field service_status_fields[];
