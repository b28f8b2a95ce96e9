/*
 * Matching one pattern against one place in the code.
 *
 * A piece of a pattern may fit in several ways, each with other values for its metavariables. So every
 * matcher takes the ways in which the pattern has fitted so far, and returns those in which this piece fits
 * too. NULL is none, and passes through, so that calls can be chained. Nothing backtracks.
 */
#pragma once

#include "analyzer/rules/pattern/pattern.h"
#include "analyzer/rules/pattern/search.h"

/* Semgrep's options of the same names. */
struct pattern_options {
    bool constant_propagation;
    bool symbolic_propagation;
    bool implicit_deep_exprstmt;
    bool ac_matching;
    bool commutative_boolop;
    bool symmetric_eq;
};

struct attempt {
    struct search *search;
    const struct pattern *pattern;
    const struct pattern_options *options;
    enum strictness strictness;
    struct nodes **fitting; /* for sequence.c: by the pattern's node, the statements that it may match */
};

/* Lists share their tails, and never change. */
struct way {
    const struct capture *captures;
    const struct way *next;
};

/* Lets the files of this folder call back up. */
typedef const struct way *node_matcher(struct attempt *attempt, const struct node *pattern, struct node *code,
                                       const struct way *given);

/* The one way in which nothing has been matched yet. */
extern const struct way way_start;

static inline bool attempt_step(struct attempt *attempt)
{
    return unit_spend(attempt->search->unit, 1);
}

const struct way *ways_join(struct attempt *attempt, const struct way *these, const struct way *those);
/* Keeps the ways in which the metavariable is free, and sets it; and those in which it is the same code. */
const struct way *ways_capture(struct attempt *attempt, struct capture capture, const struct way *given);
/* `first` and `last` are NULL for an empty run. */
const struct way *ways_capture_nodes(struct attempt *attempt, const struct node *metavariable,
                                     struct node *first, struct node *last, const struct way *given);
/* For a name that is no expression: that of an attribute, a keyword, a definition or a module. */
node_matcher match_word;
