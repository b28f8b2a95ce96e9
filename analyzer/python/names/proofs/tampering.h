/* Finding what a unit does that makes proofs void: see enum tampering. */
#pragma once

#include "analyzer/python/names/proofs/proof.h"

/* Each gives a data frame again. The list ends with NULL. */
extern const char *const tampering_table_methods[];

/* Fills the resolver's `tampering`, once. The unit's uses must have been reported. */
void tampering_find(struct resolver *resolver);
/* Whether the node hands the block's own module to a function that only looks for tests or definitions in it.
 */
bool tampering_only_searches(struct proof *proof, struct node *node);
