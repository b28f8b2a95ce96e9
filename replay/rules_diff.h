/*
 * Gates the audit log's past jobs again under new rules, and prints the verdicts that would change. This
 * process reads the log, and a confined child parses each job's details and code.
 */
#pragma once

#include "common/json.h"

struct rules_diff {
    const json_t *rule_set;
    const char *tenant; /* NULL for all */
    bool as_json;
    bool fails_on_change;
};

/* Returns the command's exit code, having said on stderr why it could not run. */
int rules_diff_run(const struct rules_diff *diff, const char *state);
