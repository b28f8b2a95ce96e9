/* Putting one case to the gate alone. Nothing runs. */
#pragma once

#include "analyzer/gate.h"
#include "replay/corpus/case.h"

enum {
    GATE_BENCH_MAX_SETS = 2 /* the tenant's and the profile's */
};

struct gate_bench {
    struct gate *gates[GATE_BENCH_MAX_SETS];
    size_t count;
};

/* Also confines the process, which is about to parse hostile text. */
int gate_bench_start(struct gate_bench *bench, const json_t *rule_sets, struct error *err);
void gate_bench_release(struct gate_bench *bench);

/* Returns the outcome: {result: "rejected" or "allowed", detail, rules}. `rules` are those that rejected. */
json_t *gate_trial_run(struct gate_bench *bench, const struct replay_case *tried);
