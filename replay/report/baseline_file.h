/* Reading an earlier JSON report. */
#pragma once

#include "common/json.h"

/* Its cases by id, each with only what report_apply_baseline compares. NULL on failure. */
json_t *baseline_file_load(const char *path, struct error *err);
