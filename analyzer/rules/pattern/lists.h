/* Lists of a pattern against lists of the code, in order or in any order. */
#pragma once

#include "analyzer/rules/pattern/attempt.h"

struct patterns LIST_OF(const struct node *);

struct list_match {
    node_matcher *match;
    struct patterns anywhere; /* each takes one item, wherever it is */
    struct patterns in_order; /* these take the items that are left, with ellipses for any number */
    bool allows_more;         /* what is left after `anywhere` does not matter */
    bool has_runs;            /* in order, a metavariable takes one item or several */
    struct nodes items;
};

/* A node and the siblings after it, up to `end`, which may be NULL. In the scratch arena. */
struct nodes list_items(struct attempt *attempt, struct node *first, const struct node *end);
struct patterns list_patterns(struct attempt *attempt, const struct node *first, const struct node *end);

const struct way *list_match(struct attempt *attempt, const struct list_match *list, const struct way *given);
/* For the children of two nodes, in order. */
const struct way *list_match_children(struct attempt *attempt, node_matcher *match,
                                      const struct node *pattern, struct node *code, const struct way *given);
/* Moves all but the ellipses from `in_order` to `anywhere`. */
void list_free_order(struct attempt *attempt, struct list_match *list);
