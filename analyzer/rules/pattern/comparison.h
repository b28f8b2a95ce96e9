/* The expression of a metavariable-comparison: a little of Python, over the values of metavariables. */
#pragma once

#include "analyzer/rules/pattern/attempt.h"

struct comparison {
    struct pattern *expression;
    const char *metavariable; /* the one that `strip` and `base` are for; NULL for all */
    bool strip;               /* a string is read as a number */
    int base;                 /* 0 unless the digits as written are read in another */
};

/* For `expression`. It refuses what cannot be evaluated. */
struct pattern *comparison_parse(struct parser *parser, struct bytes text, struct error *err);
/* Whether it holds for some of the values that the metavariables may have, or must hold for all. */
bool comparison_holds(const struct comparison *comparison, struct search *search,
                      const struct capture *captures, enum strictness strictness);
