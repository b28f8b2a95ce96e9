/* A rule set, indexed for matching. */
#pragma once

#include "analyzer/globs.h"
#include "analyzer/rules/query.h"
#include "common/json.h"

struct rule {
    const json_t *definition;
    const json_t *except;
    struct query *query;
    size_t index;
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

struct rulebook {
    json_t *set;
    struct pool pool;
    struct rule *rules;
    size_t rule_count;
    /* Each glob's owner is its rule, or in `calls` its call_pattern. */
    struct globs names, imports, attributes, escapes, calls;
    struct globs watched; /* for the resolver */
};

/* `set` has been checked by rule_set_load. The rulebook starts as {0}, and is released also on failure. */
int rulebook_open(struct rulebook *book, const json_t *set, struct error *err);
void rulebook_release(struct rulebook *book);
