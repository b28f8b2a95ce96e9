/* Frames, code objects and the table of modules, where the code reads only names and numbers from them. */
#pragma once

#include "analyzer/python/names/proofs/proof.h"

/* Whether this name or attribute gives something that can be described. */
bool descriptions_know(const char *name);
/* Follows the node, which is `name`, wherever it goes. True if each way ends in a description. */
bool descriptions_are_all_that_is_read(struct proof *proof, const char *name, struct node *node);
