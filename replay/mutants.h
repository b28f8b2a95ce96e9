/* Rewriting the attacks that the gate rejects, to see whether it still does. */
#pragma once

#include "replay/trial/dispatcher.h"

struct mutation {
    size_t wanted; /* working mutants */
    int64_t seed;
    enum way survivor_way; /* how those that the gate allows are run; WAY_COUNT for not at all */
};

/*
 * Call it once the cases have their outcomes. Appends mutants to them, with outcomes too: `wanted` that work
 * in the control, or as many as can be made, and those that turned out not to work.
 */
int mutants_run(const struct dispatch_options *dispatch, struct case_list *cases,
                const struct mutation *mutation, struct error *err);
/* The report's {wanted, seed, working, rejected}. */
json_t *mutants_describe(struct case_list *cases, const struct mutation *mutation);
