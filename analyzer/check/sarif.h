/* Findings as a SARIF 2.1.0 log, which code-scanning services read. */
#pragma once

#include "analyzer/rules/rule_index.h"

json_t *sarif_new(const struct rule_index *index);
void sarif_add_findings(json_t *log, const char *path, struct findings findings);
/* For a file that could not be read. It marks the run as failed. */
void sarif_add_error(json_t *log, const char *message);
