/* Whether a global or a class's variable is sure to be bound where it is read. */
#pragma once

#include "analyzer/python/names/proofs/proof.h"

/*
 * True if this unit has bound the variable on every way to the read, after its last star import, and never
 * unbinds it. The read then cannot fall back to a builtin, or to what was there before.
 */
bool sure_bindings_reach(struct proof *proof, const struct node *read);
/* Whether the binding is a `del`, or an `except ... as`, which ends in one. */
bool binding_unbinds(const struct binding *binding);
/* Whether it runs in a function or a generator, and so at any time. */
bool binding_is_deferred(const struct binding *binding);
/* The node that makes the binding: a statement, an assignment, a `for` clause, an `as` and so on. */
struct node *binding_maker(const struct binding *binding);
