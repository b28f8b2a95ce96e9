#include "protocol/histogram.h"

const int64_t old_histogram_bounds_us[HISTOGRAM_BOUND_COUNT] = {
    100, 250, 500, 1000, 2500, 5000, 10000, 25000, 100000, 250000, 1000000, 5000000, 30000000, 300000000,
};

void old_histogram_add(struct histogram *histogram, int64_t span_us)
{
    size_t bucket = 0;

    while (bucket < HISTOGRAM_BOUND_COUNT && span_us > old_histogram_bounds_us[bucket])
        bucket++;
    histogram->buckets[bucket]++;
    histogram->sum_us += span_us;
}

json_t *histogram_describe(const struct histogram *histogram)
{
    json_t *buckets = json_array();
    json_int_t count = 0;

    for (size_t i = 0; i < COUNT_OF(histogram->buckets); i++) {
        json_array_append_new(buckets, json_integer(histogram->buckets[i]));
        count += histogram->buckets[i];
    }
    return json_pack("{sI sI so}", "count", count, "sum_us", (json_int_t)histogram->sum_us, "buckets",
                     buckets);
}
