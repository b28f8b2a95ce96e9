/* Statements in a row. An ellipsis between them skips any, and goes into the blocks of those that it skips.
 */
#pragma once

#include "analyzer/rules/pattern/attempt.h"

/* How far a match has come. */
struct progress {
    size_t at;         /* the next of the unit's statements */
    struct node *last; /* the latest that was taken */
    const struct way *ways;
};
struct progresses LIST_OF(struct progress);

/*
 * Matches `pattern` and the statements after it, from `start` on, within the block that holds `start`.
 * With `takes_all` they must reach the block's end, unless there is an ellipsis among them.
 */
struct progresses sequence_match(struct attempt *attempt, node_matcher *match, const struct node *pattern,
                                 struct node *start, bool takes_all, const struct way *given);
