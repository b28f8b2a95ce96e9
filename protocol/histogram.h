/* Counts of durations, in the buckets that the metrics show. */
#pragma once

#include "common/json.h"

enum {
    HISTOGRAM_BOUND_COUNT = 14
};

/* Each bucket's inclusive upper end. One more bucket takes the rest. */
extern const int64_t old_histogram_bounds_us[HISTOGRAM_BOUND_COUNT];

/* Starts as {0}. */
struct histogram {
    int64_t buckets[HISTOGRAM_BOUND_COUNT + 1];
    int64_t sum_us;
};

void old_histogram_add(struct histogram *histogram, int64_t span_us);
/* {"count", "sum_us", "buckets": [count...]}, where a duration is in one bucket only. */
json_t *histogram_describe(const struct histogram *histogram);
