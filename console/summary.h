/* What `audit report` counts, in one pass over the jobs. */
#pragma once

#include "audit/query/search.h"

enum {
    SUMMARY_MAX_BUCKETS = 72,
    SUMMARY_EXAMPLES = 3
};

/* Each job is in one series of the gate's, and in one of the outcomes. */
enum series {
    SERIES_GATE_CLEAN,
    SERIES_GATE_FLAGGED,
    SERIES_GATE_REJECTED,
    SERIES_GATE_NONE,
    SERIES_GATE_OFF,
    SERIES_OK,
    SERIES_ERROR,
    SERIES_STOPPED,
    SERIES_REJECTED,
    SERIES_OTHER,
    SERIES_COUNT
};

/* Start as {0}. */
struct summary {
    struct database *db;
    int64_t jobs;
    int64_t first_us;
    int64_t last_us;
    int64_t denied_jobs; /* that the gate allowed, and the sandbox denied something */
    int64_t totals[SERIES_COUNT];

    int64_t start_us;
    int64_t bucket_us;
    size_t bucket_count;
    int64_t buckets[SUMMARY_MAX_BUCKETS][SERIES_COUNT];

    /* Objects whose values are tallies, each with `jobs`, a `group` and a `name`. The last two are: */
    json_t *statuses; /* "" and a status */
    json_t *rules;    /* an action and a rule; it also has message */
    json_t *users;    /* a tenant and a user; also rejected, denied and cpu_us */
    json_t *programs; /* "" and a program's name; also starts */
    json_t *denials;  /* a kind and a name; also examples, the numbers of the latest jobs */
};

int summary_gather(struct summary *summary, struct database *db, const struct filter *filter,
                   struct error *err);
/* An array of the `count` tallies with the most jobs, most first. */
json_t *summary_top(json_t *tallies, size_t count);
void summary_release(struct summary *summary);
