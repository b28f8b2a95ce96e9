/* What a name is certain to stand for. An excuse rests on this, and not on how the name is spelled. */
#pragma once

#include "analyzer/rules/pattern/search.h"

/* The dotted name that the expression cannot but be, in the unit's arena; or NULL. */
const char *certain_name_of(struct search *search, struct node *node);
/* Whether the code has made a name that it spells as the pattern does stand for something else. */
bool name_is_disguised(struct search *search, struct node *name);
/* Whether this reads an attribute of a module, and the code assigns such an attribute anywhere. */
bool attribute_is_replaced(struct search *search, const struct node *attribute);
