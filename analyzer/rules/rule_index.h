/* A rule set, indexed for matching. */
#pragma once

#include "analyzer/globs.h"
#include "analyzer/rules/query.h"
#include "common/json.h"

struct rule {
    const json_t *definition;
    const json_t *except;
    struct query *query;
    size_t number;
};

enum call_test {
    CALL_ANY, /* with a position or a keyword: that argument is given */
    CALL_MATCHES,
    CALL_EQUALS,
    CALL_IS_STRING,
    CALL_IS_COMPUTED,
};

struct call_pattern {
    const struct rule *rule;
    int position;
    const char *keyword;
    enum call_test test;
    const json_t *value;
};

struct rule_index {
    json_t *set;
    struct arena arena;
    struct rule *rules;
    size_t rule_count;
    /* Each glob's owner is its rule, or in `calls` its call_pattern. */
    struct globs names, imports, attributes, escapes, calls;
    struct globs watched; /* for the resolver */
};

/* `set` has been checked by rule_set_load. The rule index starts as {0}, and is released also on failure. */
int rule_index_open(struct rule_index *index, const json_t *set, struct error *err);
void rule_index_release(struct rule_index *index);
