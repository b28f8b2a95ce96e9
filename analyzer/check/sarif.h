/* Findings as a SARIF 2.1.0 log, which code-scanning services read. */
#pragma once

#include "analyzer/check/script.h"

json_t *sarif_new(const json_t *rule_set);
void sarif_add_findings(json_t *log, const struct script *script);
/* For a file that could not be read. It marks the run as failed. */
void sarif_add_error(json_t *log, const struct error *err);
