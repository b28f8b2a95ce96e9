/* Reaching definitions: which of a variable's bindings can have given the value that one read of it sees. */
#pragma once

#include "analyzer/python/names/scopes.h"
#include "protocol/field.h"

struct reaching_context {
    struct scopes *scopes;
    bool in_session;    /* a later block may bind a global before a function reads it */
    bool opens_globals; /* globals can be changed without being named */
    bool has_stars;     /* there is a `from ... import *` */
    /* Code of an earlier block may run now, and change any global; or those that the session remembers. */
    bool earlier_opens_globals;
    bool earlier_binds_globals;
};

struct bindings LIST_OF(const struct binding *);

/* It may list too many. In the unit's arena. */
struct reaching {
    struct bindings bindings;
    struct LIST_OF(const struct node *) stars; /* the star imports that may have replaced their value */
    bool is_complete;                          /* the value is certain to come from one of them */
    bool is_cut_short;                         /* too many reach to list them all */
    bool is_inherited; /* the value may be from an earlier block, or a class may be reading the global */
};

/* `name` is a read. It spends the rule's steps. */
const struct reaching *reaching_find(const struct reaching_context *context, struct node *name);
/* Those that may give it a value or an annotation, however many they are. */
struct bindings reaching_find_all(const struct reaching_context *context, struct node *name);
