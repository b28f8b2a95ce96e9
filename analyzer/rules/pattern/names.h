/* Dotted names of a pattern, against what the code's names resolve to. */
#pragma once

#include "analyzer/rules/pattern/attempt.h"

/* `pattern` is dotted. This leaves out the case in which the code just spells it the same. */
node_matcher match_resolved_name;
/* Whether the code has made a name that it spells as the pattern does stand for something else. */
bool name_is_disguised(struct search *search, struct node *name);
/* Whether the code assigns this attribute of a module or a builtin, wherever it does so. */
bool attribute_is_replaced(struct search *search, const struct node *attribute);
/* Whether the node may stand for the qualified name. */
bool name_may_be(const struct node *node, const char *name);
