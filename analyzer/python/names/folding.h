/* The constants that an expression may come to, through variables, operators and string methods. */
#pragma once

#include "analyzer/python/names/constants.h"

/* Results live in the unit's arena. Work is bounded: what is too costly, or NULL, is open. */
struct constants constants_of(struct folding *folding, struct node *node);
struct constants constants_of_elements(struct folding *folding, struct node *node);
struct constants constants_of_variable(struct folding *folding, struct variable *variable, bool elements);
