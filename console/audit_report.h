/* The audit log's report: one HTML page that loads nothing and has no script. */
#pragma once

#include "audit/query/search.h"

/* Writes the page for the jobs that match to `path`, or with NULL to standard output. */
int audit_report_write(struct database *db, const struct filter *filter, const char *path, struct error *err);
