/* Findings as a SARIF 2.1.0 log, which code-scanning services read. */
#pragma once

#include "analyzer/check/file_check.h"
#include "analyzer/rules/rule_index.h"

/* `more` may be NULL. */
json_t *sarif_new(const struct rule_index *index, const struct rule_index *more);
void sarif_add_finding(json_t *log, const struct rule_index *index, const char *path,
                       const struct placed_finding *placed);
/* For a file that could not be read. It marks the run as failed. */
void sarif_add_error(json_t *log, const char *message);
