/* Text that reaches a name in ways that folding.c leaves open: as an argument, or as one of a loop's pair. */
#pragma once

#include "analyzer/python/names/proofs/proof.h"

/* True if the node is a name to which some such way brings a string. */
bool passed_texts_reach(struct resolver *resolver, const struct node *node);
