/*
 * Look-alikes: references that a rule's names match, but that give the code no power. A rule lists under
 * `unless` the kinds that it lets through. Each is a proof, and what cannot be proved is no look-alike.
 */
#pragma once

#include "analyzer/python/names/references.h"

enum lookalike {
    LOOKALIKE_CONSTANT_IMPORT,
    LOOKALIKE_OWN_CLASS,
    LOOKALIKE_DESCRIPTION,
    LOOKALIKE_SAME_SPELLING,
    LOOKALIKE_STAR_IMPORT,
    LOOKALIKE_COUNT
};
/* In the same order. */
#define LOOKALIKE_WORDS "constant-import", "own-class", "description", "same-spelling", "star-import"
