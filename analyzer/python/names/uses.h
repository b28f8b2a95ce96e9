/* Once every cell is full: what is named, what is called, and what gets out of the resolver's sight. */
#pragma once

#include "analyzer/python/names/references.h"

void uses_report(struct resolver *resolver);
/* Whether nothing comes of the node's value here but the reading of an attribute, a call, or a look at it. */
bool uses_is_harmless(struct resolver *resolver, struct node *node);
/* Whether the node's value becomes its parent's. */
bool uses_passes_value_on(const struct node *node);
/* Whether the cell's members go where the resolver cannot follow. */
bool uses_escapes(struct resolver *resolver, const struct cell *cell);
/* Whether the node is the module of `from module import *`. */
bool uses_is_star_import(const struct node *module);
/* Whether the node is a field that becomes text. A t-string keeps the value itself. */
bool uses_is_formatted(const struct unit *unit, const struct node *node);
