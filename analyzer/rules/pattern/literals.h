/* A pattern's strings and numbers, against the constants that the code comes to. */
#pragma once

#include "analyzer/rules/pattern/attempt.h"

/* `pattern` is a literal. `match` is for the fields of an f-string, and for its pieces of text. */
const struct way *match_literal(struct attempt *attempt, node_matcher *match, const struct node *pattern,
                                struct node *code, const struct way *given);
/* Either is a piece of text between the fields of an f-string. */
node_matcher match_text_piece;
