/* A formula as formula.c builds it and formula_run.c evaluates it. */
#pragma once

#include "analyzer/rules/pattern/comparison.h"
#include "analyzer/rules/pattern/formula.h"

enum formula_kind {
    FORMULA_PATTERN,
    FORMULA_REGEX,
    FORMULA_EITHER, /* of the `positives` */
    FORMULA_ALL,
    FORMULA_INSIDE, /* of its one positive */
};

/* Exactly one of the last three is set. */
struct condition {
    const char *metavariable;
    bool uses_constants; /* the regular expression reads the value, and not the code */
    struct regex *regex;
    const struct formula *formula;
    struct comparison comparison;
};

struct formula {
    enum formula_kind kind;
    const struct pattern_options *options;

    const struct pattern *pattern;
    const struct shell_pattern *shell_pattern; /* in its place, in a rule for shell */
    struct LIST_OF(size_t) words;              /* the numbers of those that it needs */
    struct regex *regex;

    struct LIST_OF(const struct formula *) positives; /* those of FORMULA_INSIDE last */
    struct LIST_OF(const struct formula *) negatives;
    struct LIST_OF(struct condition) conditions;
    struct LIST_OF(const json_t *) focuses; /* each is a list of metavariables */
};
