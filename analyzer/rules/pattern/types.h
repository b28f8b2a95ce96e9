/* The type in ($X: type). Python says little of types, so this goes by literals, annotations and
 * constructors. */
#pragma once

#include "analyzer/rules/pattern/attempt.h"

const struct way *match_type(struct attempt *attempt, node_matcher *match, const struct node *type,
                             struct node *code, const struct way *given);
