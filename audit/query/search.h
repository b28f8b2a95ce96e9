/* Finding jobs. The log is read a page at a time, so a slow reader holds neither memory nor a snapshot. */
#pragma once

#include "audit/chain/recorded_job.h"

/* NULL and 0 match every job. */
struct filter {
    int64_t number;
    const char *id;
    const char *tenant;
    const char *user;
    const char *session;
    const char *status;
    const char *rule;
    int64_t since_us; /* of the admission, inclusive */
    int64_t until_us; /* exclusive */
};

/* The job is borrowed for the call. Returns 0 to go on, 1 to stop, or -1 with `err` filled. */
typedef int job_visitor(void *context, const struct recorded_job *job, struct error *err);

struct search {
    struct database *db;
    struct filter filter;
    job_visitor *visit;
    void *context;
};

/* Visits the `last` newest matches, or all with 0, oldest first. Jobs admitted after the call are left out.
 */
int search_jobs(const struct search *search, int64_t last, struct error *err);

/*
 * Visits the `last` newest matches that have finished. Then, each time that `wait` returns true for the
 * search's context, it visits those that have finished since.
 */
int search_follow(const struct search *search, int64_t last, bool (*wait)(void *context), struct error *err);
