/* What the resolver reports, and the state and steps that its passes share. */
#pragma once

#include "analyzer/python/names/flow.h"
#include "analyzer/python/names/folding.h"

enum reference_kind {
    REFERENCE_IMPORT,
    REFERENCE_NAME,
    REFERENCE_ATTRIBUTE,
    REFERENCE_ESCAPE, /* the value goes where the resolver cannot follow */
    REFERENCE_CALL,   /* the node is the callee; a method of an unknown object is ?.method */
};

struct reference {
    enum reference_kind kind;
    const char *name; /* borrowed for the call */
    enum certainty certainty;
    struct node *node;
    bool is_direct; /* the node itself stands for the name, rather than being where a string names it */
};

/* The caller sets `on_reference`, `context`, `in_session` and flow's `names`, and see session_context_use. */
struct resolver {
    struct flow flow;
    struct folding folding;
    void (*on_reference)(void *context, const struct reference *reference);
    void *context;
    bool in_session;
    bool shares_interpreter; /* as in struct gate_request */
    const json_t *remembered_stars;
    const json_t *remembered_paths;
    const json_t *new_paths; /* from this request's earlier files */

    struct cell imported;            /* a guess at each module that the code imports */
    bool is_reflective;              /* some attribute is read by a name that is not known */
    bool opens_globals;              /* variables can be changed without being named */
    bool names_attributes_by_text;   /* as getattr does, by a name that is known */
    const struct token *after_stars; /* the end of the last top-level statement with a star import, or NULL */

    /* For proof.h. */
    struct pair_map facts;
    size_t proof_steps;
    bool knows_tampering;
    /* Sets of enum tampering: this unit's, and that of the earlier blocks and the uploaded files. */
    unsigned tampering;
    unsigned earlier_tampering;
};

/* Whether this attribute of an object leads to all its others. */
bool attribute_exposes_all(const char *attribute);
void references_report(struct resolver *resolver, enum reference_kind kind, const char *name,
                       struct node *node);
void references_report_attribute(struct resolver *resolver, const char *attribute, struct node *near);
/* Reads an interned attribute of `object` into `result`, and reports that at `near`. */
void references_read(struct resolver *resolver, struct cell *object, const char *attribute,
                     struct cell *result, struct node *near);
/* The same for a dotted path. Returns the cell of its end. */
struct cell *references_read_path(struct resolver *resolver, struct cell *object, struct bytes path,
                                  struct node *near);
