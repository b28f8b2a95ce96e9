/* Compares what the resolver sees in one unit with the rules. */
#pragma once

#include "analyzer/python/names/resolver.h"
#include "analyzer/rules/rule_index.h"

/* A rule firing. `rule` is NULL in the hits that `explain` adds, one for each reference. */
struct hit {
    const struct rule *rule;
    const struct token *token;
    const struct node *node; /* NULL for a query */
    const char *name;        /* likewise */
    enum certainty certainty;
    bool is_rebound; /* a builtin's name that the module or the class also binds */
    struct hit *next;
};

/* The caller sets `index` and `explain`, and the resolver's fields that tell of the session. */
struct matcher {
    const struct rule_index *index;
    bool explain;
    struct resolver resolver;
    struct unit *unit;
    struct hit *hits; /* in no order; in the unit's arena */
    size_t hit_count;
    const struct rule *querying; /* the rule whose query is running */
    bool *saw_import;            /* for each rule */
};

/* Fails with the unit's fault. */
int matcher_run(struct matcher *matcher, struct unit *unit);
