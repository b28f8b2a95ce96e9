/*
 * Where qualified names can go. Each variable and each expression of interest has a cell: the set of what it
 * may stand for. Names spread along edges until nothing changes, so the order of statements plays no part.
 */
#pragma once

#include "analyzer/python/names/qualified_name.h"
#include "analyzer/python/names/scopes.h"
#include "common/json.h"

#define FOR_MEMBERS(name, of) \
    for (const struct member *(name) = (of) ? (of)->members : NULL; name; (name) = (name)->next)

struct member {
    const struct qualified_name *name;
    struct cell *cell;
    struct member *next;
    struct member *next_waiting;
};

struct cell {
    struct node *node; /* where a finding would point; NULL for a variable's cell */
    struct member *members;
    struct edge *edges;
    struct cell *next;
    const struct qualified_name *reexported; /* a module reached here as another's attribute */
    uint16_t count;
    bool is_reference; /* the code names its members here, rather than only passing them on */
    bool escapes;      /* its members go where the resolver cannot follow */
};

struct flow {
    struct scopes scopes;
    struct name_table names;
    const json_t *remembered;         /* the session's globals */
    const json_t *exports;            /* "module.name" to the names of an uploaded file's global */
    const json_t *remembered_exports; /* the same from earlier blocks, unless `exports` has the key */
    struct cell stars;                /* the modules of `from ... import *` */
    struct cell *cells;               /* all that have a node */
    struct member *waiting;
    size_t size;
};

/* The node's own cell, made if there is none. NULL for no node. */
struct cell *flow_cell(struct flow *flow, struct node *node);
/* A cell for a step that has no node of its own. */
struct cell *flow_extra_cell(struct flow *flow, struct node *near);
/* A global starts with what it has from the builtins, star imports and earlier blocks. */
struct cell *flow_variable_cell(struct flow *flow, struct variable *variable);

/* `name` may be NULL. */
void flow_give(struct flow *flow, struct cell *cell, const struct qualified_name *name);
/* Takes an object of names and certainties, as flow_describe makes. */
void flow_give_described(struct flow *flow, struct cell *cell, const json_t *described);
json_t *flow_describe(const struct cell *cell);
/* Gives `to` that attribute of the owner. `attribute` is interned. */
void flow_give_attribute(struct flow *flow, struct cell *to, const struct qualified_name *owner,
                         const char *attribute);
/* From now on `to` gets all that `from` has; or, unless it is NULL, that attribute of it. */
void flow_connect(struct flow *flow, struct cell *from, struct cell *to, const char *attribute);
/* Spreads one new member along its cell's edges, and returns it. NULL when nothing is left, or at a limit. */
const struct member *flow_advance(struct flow *flow);
