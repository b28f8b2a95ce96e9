/* The arguments of a call. Keywords stand in any order. */
#pragma once

#include "analyzer/rules/pattern/attempt.h"

/* Each is a call's second child. `match` is given single arguments; a keyword's may be a dictionary's pair.
 */
const struct way *match_arguments(struct attempt *attempt, node_matcher *match, const struct node *pattern,
                                  struct node *code, const struct way *given);
