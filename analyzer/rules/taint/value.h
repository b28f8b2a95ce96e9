/*
 * What the analysis knows of a Python value. Values never change, and NULL is a clean one.
 *
 * A value's own taints hold for all its members and items, except those that it lists as parts. A key is
 * interned: an attribute's name, or an item's constant after ITEM_TEXT or ITEM_NUMBER. A NULL key is any.
 */
#pragma once

#include "analyzer/rules/taint/origin.h"

#define ITEM_TEXT "'"
#define ITEM_NUMBER "#"

#define FOR_TAINTS(name, of)                                      \
    for (const struct taint *(name) = (of) ? (of)->taints : NULL; \
         (name) && (name) < (of)->taints + (of)->taint_count; (name)++)
#define FOR_PARTS(name, of)                                           \
    for (const struct value_part *(name) = (of) ? (of)->parts : NULL; \
         (name) && (name) < (of)->parts + (of)->part_count; (name)++)

struct taint {
    struct origin *origin;
    const struct path_step *path; /* one way by which it came */
};

struct value_part {
    const char *key;
    const struct value *value;
};

struct value {
    const struct taint *taints; /* by the number of their origin */
    const struct value_part *parts;
    uint32_t taint_count;
    uint8_t part_count;
    uint8_t depth;
    bool has_data; /* these two count the parts too */
    bool has_code;
    bool has_captured;
    const struct value *mixed; /* for value_mixed */
};

/* Gives the origin's replacement, or NULL to drop it. */
typedef struct origin *origin_change(struct taint_pool *pool, struct origin *origin, const void *context);

const struct value *value_of(struct taint_pool *pool, struct origin *origin, const struct path_step *path);
/* What may be either. It is `a` itself if `b` adds nothing, which is how a fixed point shows. */
const struct value *value_join(struct taint_pool *pool, const struct value *a, const struct value *b);
/* A value that is made from this one: it has all its taints, and no parts. */
const struct value *value_mixed(struct taint_pool *pool, const struct value *value);
/* The join of `a` with a value that is made from `b`. */
const struct value *value_mix_in(struct taint_pool *pool, const struct value *a, const struct value *b);

const struct value *value_get(struct taint_pool *pool, const struct value *value, const char *key);
/* With a NULL key the old items stay. */
const struct value *value_set(struct taint_pool *pool, const struct value *value, const char *key,
                              const struct value *part);

/* Its own taints, changed. The result has no parts. */
const struct value *value_change(struct taint_pool *pool, const struct value *value, origin_change *change,
                                 const void *context);
/* Its own taints whose kind is in the set of bits. */
const struct value *value_select(struct taint_pool *pool, const struct value *value, unsigned kinds);
/* Only what says which functions and classes it may be. */
const struct value *value_code(struct taint_pool *pool, const struct value *value);
/* A value that is made from this one, but is none of its functions or classes. */
const struct value *value_data(struct taint_pool *pool, const struct value *value);
/* Its inputs will bring only their data. That keeps calls on what is made from it from being deferred. */
const struct value *value_without_input_code(struct taint_pool *pool, const struct value *value);
bool value_has(const struct value *value, const struct origin *origin);
/* True only if joining `other` to it would add nothing. It does not look into parts. */
bool value_covers(const struct value *value, const struct value *other);
bool value_has_kind(const struct value *value, enum origin_kind kind);
label_set value_labels(const struct value *value);

/* The value as a closure holds it. */
const struct value *value_captured(struct taint_pool *pool, const struct value *value);
/* What the closure holds. */
const struct value *value_released(struct taint_pool *pool, const struct value *closure);
/* The taints with a label in `passes`. They get the new label, unless it is LABEL_NONE. */
const struct value *value_relabelled(struct taint_pool *pool, const struct value *value, label_set passes,
                                     int label);

/* Adds to the path of each taint. */
const struct value *value_along(struct taint_pool *pool, const struct value *value,
                                const struct path_step *path);
const struct value *value_through(struct taint_pool *pool, const struct value *value,
                                  const struct node *node);
