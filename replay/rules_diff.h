/* Gates the audit log's past jobs again under new rules, and prints the verdicts that would change. */
#pragma once

#include "analyzer/gate.h"

/* The caller sets the first three. */
struct rules_diff {
    struct gate *gate;
    const char *tenant; /* NULL for all */
    bool as_json;
    size_t replayed;
    size_t now_rejected;
    size_t now_allowed;
    /* During the run: */
    struct database *db;
    json_t *contexts; /* of each session */
};

int rules_diff_run(struct rules_diff *diff, const char *state, struct error *err);
