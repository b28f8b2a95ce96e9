/* Compares what the resolver sees in one unit with the rules. */
#pragma once

#include "analyzer/python/names/resolver.h"
#include "analyzer/rules/hits.h"
#include "analyzer/rules/rule_index.h"

/* The caller sets `index` and `explain`, and the resolver's fields that tell of the session. */
struct matcher {
    const struct rule_index *index;
    bool explain;
    struct resolver resolver;
    struct unit *unit;
    struct hits hits;
    const struct rule *querying;   /* the rule whose query is running */
    bool *saw_import;              /* for each rule */
    struct doubtful_hit *doubtful; /* those that wait to be compared with their rule's `unless` */
    unsigned revoked;              /* if not 0, only rules that let this look-alike through may fire */
};

/* Fails with the unit's fault. */
int matcher_run(struct matcher *matcher, struct unit *unit);
