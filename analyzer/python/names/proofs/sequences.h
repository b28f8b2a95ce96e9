/* Proving that a list or a dictionary keeps the elements that it was made with. */
#pragma once

#include "analyzer/python/names/proofs/proof.h"

/* Whether no read of the variable can change what `target`, a parameter or an assigned name, is given. */
bool sequences_stay_unchanged(struct proof *proof, const struct node *target);
/* The x of f(x), for a function whose result has the elements of x, and at most numbers besides; else NULL.
 */
struct node *sequences_copied(struct proof *proof, const struct node *call);
/* The object of `object.items()` and the like; else NULL. */
struct node *sequences_viewed(const struct node *call);
/* Whether the node calls this method of a string literal. */
bool sequences_is_method_of_literal(const struct node *call, const char *method);
