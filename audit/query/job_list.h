/* Jobs as a table, or as lines of JSON. */
#pragma once

#include "audit/query/search.h"

struct list_options {
    int64_t limit; /* the latest so many; 0 for all */
    bool follow;   /* then each job as it finishes, until nobody reads the output */
    bool json;
};

/* Returns how many it printed, or -1. */
int64_t job_list(struct database *db, const struct filter *filter, const struct list_options *options,
                 struct error *err);
