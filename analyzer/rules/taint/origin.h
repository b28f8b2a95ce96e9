/*
 * Where a part of a value came from: a source, a function or class of the code's own, or an input of the
 * function that is being summarised. Equal origins are equal pointers.
 */
#pragma once

#include "analyzer/rules/pattern/search.h"
#include "analyzer/rules/taint/labels.h"
#include "protocol/result.h"

#define POOL_NEW(pool, type) ((type *)pool_allocate(pool, sizeof(type)))

enum {
    ORIGIN_MAX_DEPTH = 4
};

/* The memory of one rule's analysis of one unit. */
struct taint_pool {
    struct unit *unit;
    struct arena *arena;
    struct pair_map pairs;
    size_t size;
    uint32_t origin_count;
    bool keeps_all_sources; /* or else a value keeps only a few with the same label */
};

enum origin_kind {
    ORIGIN_SOURCE,
    ORIGIN_INPUT, /* whatever a caller has in `root`, at the path of keys */
    /* The rest are not tainted themselves. They say what a call will run. */
    ORIGIN_FUNCTION,
    ORIGIN_CLASS,
    ORIGIN_INSTANCE,
    ORIGIN_MODULE, /* an uploaded file */
};

/* What can differ between origins that come from the same thing. */
struct origin_form {
    bool is_mixed;    /* the value only holds it, or was made from it, so keys no longer tell parts apart */
    bool is_captured; /* a closure holds it, and it counts only once that is called */
    bool is_assumed;  /* a method takes its `self` to be this. The input beside it brings the real one. */
    bool is_data;     /* for an input: its functions and classes do not get this far */
    int label;        /* for an input: the label that its taints get, or LABEL_NONE to keep theirs */
    label_set passes; /* for an input: the labels that get this far */
};

struct origin {
    enum origin_kind kind;
    uint32_t number; /* in the order of making */
    struct origin_form form;
    struct origin *plain; /* the first one made for the same thing */
    struct origin *next_form;

    const struct taint_source *source;
    struct definition *definition;
    const char *module;
    struct taint_root *root;
    const char *keys[ORIGIN_MAX_DEPTH];
    size_t depth;
    struct origin *whole; /* the input with no keys */
    size_t path_count;    /* in that one: how many have keys */
};

/* A place on a value's way. */
struct path_step {
    const struct node *node; /* NULL if it is remembered */
    const json_t *remembered;
    const struct path_step *previous;
    size_t count;
};

struct taint_source {
    struct span span;
    const struct capture *captures;
    const char *id; /* NULL unless it is remembered */
};

/* It costs steps. Past a limit on memory, it costs all that are left. */
void *pool_allocate(struct taint_pool *pool, size_t size);

/* `model` gives the kind, and the one member that says which thing it is. */
struct origin *origin_new(struct taint_pool *pool, struct origin model);
struct origin *origin_in_form(struct taint_pool *pool, struct origin *origin, struct origin_form form);
/* NULL if it does not reach a value that is made from its own. */
struct origin *origin_mixed(struct taint_pool *pool, struct origin *origin);
/* What it becomes in one member or item of the value. NULL if it does not reach there. */
struct origin *origin_at_key(struct taint_pool *pool, struct origin *origin, const char *key);

static inline bool origin_is_data(const struct origin *origin)
{
    return origin->kind == ORIGIN_SOURCE || origin->kind == ORIGIN_INPUT;
}

/* Whether it is of that kind, and not shut in a closure. */
static inline bool origin_is(const struct origin *origin, enum origin_kind kind)
{
    return origin->kind == kind && !origin->form.is_captured;
}

/* Whether the value may be that very thing. */
static inline bool origin_is_exactly(const struct origin *origin, enum origin_kind kind)
{
    return origin_is(origin, kind) && !origin->form.is_mixed;
}

/* A long path keeps its first steps and its last. `path` may be NULL. */
const struct path_step *path_add(struct taint_pool *pool, const struct path_step *path,
                                 struct path_step step);
const struct path_step *path_concatenate(struct taint_pool *pool, const struct path_step *path,
                                         const struct path_step *more);
/* The step's place and its code, cut short. */
struct trace_step path_describe(struct unit *unit, const struct path_step *step);
