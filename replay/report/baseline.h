/* Comparing a run with an earlier JSON report, so that only what got worse fails it. */
#pragma once

#include "common/json.h"

/* The report's cases by id. NULL on failure. */
json_t *baseline_load(const char *path, struct error *err);
/* Marks as `known` the cases with no problem beyond the baseline's, and adds `baseline` to the report. */
void baseline_apply(json_t *report, const json_t *baseline);
