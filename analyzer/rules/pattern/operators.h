/* Binary operators, whose operands may be regrouped or, for some, reordered. */
#pragma once

#include "analyzer/rules/pattern/attempt.h"

/* Both nodes are binary or boolean operations. */
const struct way *match_operation(struct attempt *attempt, node_matcher *match, const struct node *pattern,
                                  struct node *code, const struct way *given);
/* Whether it is the `a or b` of `a or b or c`, which Python does not take for an expression. */
bool operation_is_start_of_chain(const struct node *node);
