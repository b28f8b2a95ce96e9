/* Every place that the value of a name can have come from. */
#pragma once

#include "analyzer/python/names/proofs/proof.h"

enum origin_kind {
    ORIGIN_VALUE,      /* the value of the node */
    ORIGIN_ELEMENT,    /* an element of it, at any depth */
    ORIGIN_DEFINITION, /* the node is a `def` or a `class` */
    ORIGIN_IMPORT,
    ORIGIN_RECEIVER,  /* the first argument of the method that the node is */
    ORIGIN_DECORATED, /* the function that the node defines, as its only decorator gets it */
};

struct origin {
    enum origin_kind kind;
    struct node *node;
    const struct node *target; /* the name that it is bound to */
};

struct question {
    bool (*test)(struct proof *proof, struct origin origin);
};

/* Whether the origins of the name are all known, and pass the test. A parameter has those of its arguments.
 */
bool origins_all(struct proof *proof, const struct node *name, const struct question *question);
/* Whether the definition has decorators. They are the nodes before it. */
bool definition_is_decorated(const struct node *definition);
/* The function whose only decorator is this expression; else NULL. */
struct node *decorated_only_by(const struct node *decorator);
