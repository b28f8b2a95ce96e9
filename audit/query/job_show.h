/*
 * One job in full. As text, control characters are spelled out, and each line of the job's own text starts
 * with a bar, so that nothing a job prints can pass for a part of the record.
 */
#pragma once

#include "audit/query/search.h"

/* At most one is set. With none, the job is written out for a person at a terminal. */
struct show_options {
    bool json;
    bool code;        /* only its code */
    const char *file; /* only this file of its result */
};

/* Prints each match if the filter has an id, else the latest. Returns how many, or -1. */
int64_t job_show(struct database *db, const struct filter *filter, const struct show_options *options,
                 struct error *err);
