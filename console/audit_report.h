/* The audit log's report: one HTML page that loads nothing and has no script. */
#pragma once

#include "audit/query/search.h"
#include "audit/store/store.h"

/* Opens the log that store_find has found, and writes its page to `path`, or with NULL to standard output. */
int audit_report_write(struct store *store, const struct filter *filter, const char *path, struct error *err);
