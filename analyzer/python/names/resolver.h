/* Works out what the code refers to, and reports each such thing. It knows nothing of rules. */
#pragma once

#include "analyzer/python/names/constants.h"
#include "analyzer/python/names/flow.h"

enum sighting_kind {
    SIGHTING_IMPORT,
    SIGHTING_NAME,
    SIGHTING_ATTRIBUTE,
    SIGHTING_ESCAPE, /* the value goes where the resolver cannot follow */
    SIGHTING_CALL,   /* the node is the callee; a method of an unknown object is ?.method */
};

struct sighting {
    enum sighting_kind kind;
    const char *name; /* borrowed for the call */
    enum certainty certainty;
    struct node *node;
};

/* The caller sets `see`, `context`, `in_session`, and flow's `meanings`, `remembered` and `exports`. */
struct resolver {
    struct flow flow;
    struct folder folder;
    void (*see)(void *context, const struct sighting *sighting);
    void *context;
    bool in_session;
    const json_t *remembered_stars;

    struct cell imported; /* a guess at each module that the code imports */
    bool is_reflective;   /* some attribute is read by a name that is not known */
    bool opens_globals;   /* variables can be changed without being named */
};

/* Adds the functions that the resolver itself must not lose track of. */
void resolver_watch(struct globs *watched, struct pool *pool);
/* Fails with the unit's fault. */
int resolver_run(struct resolver *resolver, struct unit *unit);

/* For the other files of this folder. */
void resolver_see(struct resolver *resolver, enum sighting_kind kind, const char *name, struct node *node);
/* Reads an interned attribute of `object` into `result`, and reports that at `near`. */
void resolver_read(struct resolver *resolver, struct cell *object, const char *attribute, struct cell *result,
                   struct node *near);
/* The same for a dotted path. Returns the cell of its end. */
struct cell *resolver_read_path(struct resolver *resolver, struct cell *object, struct bytes path,
                                struct node *near);
/* Whether the node's value becomes its parent's. */
bool resolver_passes_on(const struct node *node);
