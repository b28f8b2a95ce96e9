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

#define LOOKALIKE_BIT(kind) (1U << (kind))

/* Whether the reference is one of these kinds of look-alike. Ask only once the resolver has run. */
bool lookalike_is(struct resolver *resolver, unsigned kinds, const struct reference *reference);

/*
 * A later block can spoil what made an earlier one's reference a look-alike, as `del eval` does for a
 * function that calls the session's own `eval`. This reports each such reference again, with the kind that it
 * was.
 */
void lookalike_revoke(struct resolver *resolver,
                      void (*on_revoked)(void *context, enum lookalike kind,
                                         const struct reference *reference),
                      void *context);
