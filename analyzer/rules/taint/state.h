/*
 * The value of each variable at one point of the code. A state never changes, and shares all but its
 * differences with the one that it was made from. So a branch costs nothing, and a merge costs what differs.
 */
#pragma once

#include "analyzer/rules/taint/value.h"

/* How the remembered names of those that are not globals start. */
#define ROOT_LOCAL "^"
#define ROOT_RESULT "^^"

/* What can hold a value: a variable, a parameter's default, or the result of a deferred call. */
struct taint_root {
    uint32_t number;  /* from 1 */
    const char *name; /* a global's, interned. A remembered local has one too. */
    bool is_global;
    struct variable *variable; /* or NULL */
    const struct node *node;   /* where a local is bound */
    const struct scope *owner; /* of the function or module that it belongs to; NULL if it is remembered */
    const struct definition *parameter_of;
    size_t position; /* among the parameters */
    bool is_result;
    struct origin *input;
    /* Most globals never hold anything but their own code. Such a one is no input of those who read it. */
    bool is_written;
    struct LIST_OF(struct definition *) readers; /* that have counted on that */

    /* Found when first needed. */
    bool is_loaded;
    const struct value *remembered;
    bool is_surveyed;
    const struct value *code; /* the functions and classes that it is known to be bound to */
    const struct value *free; /* what a function sees in it, if it is not that function's own */
    size_t visit;             /* for the walk over aliases */
};

/* A map from roots to values. NULL is the empty one. */
struct slots {
    struct taint_root *root; /* NULL if this node only leads to others */
    const struct value *value;
    const struct slots *children[2];
};

/* `slot` is NULL for a root that is no longer in the map. */
typedef void slots_visitor(void *context, struct taint_root *root, const struct slots *slot);

/* NULL if the root is not in the map. */
const struct slots *slots_find(const struct slots *slots, const struct taint_root *root);
/* A clean value if the root is not in the map. */
const struct value *slots_get(const struct slots *slots, const struct taint_root *root);
const struct slots *slots_set(struct taint_pool *pool, const struct slots *slots, struct taint_root *root,
                              const struct value *value);
/* Joins the value to the root's. The result is `slots` itself if that adds nothing. */
const struct slots *slots_add(struct taint_pool *pool, const struct slots *slots, struct taint_root *root,
                              const struct value *value);
/* Visits each root that differs between the two, with its slot in `after`. */
void slots_compare(struct taint_pool *pool, const struct slots *before, const struct slots *after,
                   slots_visitor *visit, void *context);
