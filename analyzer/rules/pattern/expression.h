/* Expressions, and the parts of statements that are not blocks. */
#pragma once

#include "analyzer/rules/pattern/attempt.h"

node_matcher match_expression;
/* An item of a list, where a leading * counts. */
node_matcher match_item;
node_matcher match_parameter;
/* Two nodes of one kind: the same tokens of their own, and children that `match` pairs off. */
const struct way *match_same_shape(struct attempt *attempt, node_matcher *match, const struct node *pattern,
                                   struct node *code, const struct way *given);
/* Whether a pattern of an expression is tried on this node. */
bool node_is_expression(const struct node *node);
