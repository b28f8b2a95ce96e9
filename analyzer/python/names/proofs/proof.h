/*
 * The resolver finds what an expression may be. To let something through, the gate has to know what it must
 * be. These are the steps that all such proofs share. Each says no when it is in doubt, or out of steps.
 */
#pragma once

#include "analyzer/python/names/references.h"

#define FOR_MENTIONS(name, first) for (const struct mention *(name) = (first); name; (name) = (name)->next)

/* What code can do, anywhere in a session, that makes a proof void. tampering.c finds these. */
enum tampering {
    TAMPERING_READS_VARIABLES = 1 << 0,  /* without naming them, as locals() does */
    TAMPERING_WRITES_GLOBALS = 1 << 1,   /* likewise */
    TAMPERING_GLOBAL_STATEMENT = 1 << 2, /* a function binds a global */
    TAMPERING_BUILTINS = 1 << 3,         /* it may replace a builtin */
    TAMPERING_LIBRARIES = 1 << 4,        /* or a member of a library that proofs rely on */
    TAMPERING_CLASSES = 1 << 5,          /* it takes methods apart, or changes what a class makes */
    TAMPERING_ANNOTATIONS = 1 << 6,
    TAMPERING_REFLECTION = 1 << 7, /* it names attributes by strings */
    TAMPERING_ERRORS = 1 << 8,     /* it may read the object that an AttributeError holds */
    TAMPERING_MIXINS = 1 << 9,     /* it may join a class of its own with a library's */
    TAMPERING_ENUMS = 1 << 10,     /* it has enums, whose call and subscript give more than an instance */
    TAMPERING_TABLES = 1 << 11,    /* it may change what a data frame's method returns */
    /* These two spoil no proof: see module_escapes.h. */
    TAMPERING_RENAMES_MODULE = 1 << 12, /* a block's global holds os or the like under another name */
    TAMPERING_UPLOAD_READS_BLOCK = 1 << 13,
};

/* Start one as {resolver}. After a step has said no, start another for the next attempt. */
struct proof {
    struct resolver *resolver;
    bool is_tentative; /* it only serves to find candidates, and names may not be resolved yet */
    bool knows_class;  /* it has shown by other means that the class whose body it reads is plain */
    unsigned spoilers; /* the tampering that would make it void */
    unsigned depth;
    const void *identity;
};

struct mention {
    struct node *node;
    const struct mention *next;
};

bool proof_step(struct proof *proof);
/* Bounds recursion. If it returns true, pass the outcome through proof_leave. */
bool proof_enter(struct proof *proof);
bool proof_leave(struct proof *proof, bool outcome);
/* False if this proof has asked the question of the subject before. A cycle then adds nothing to prove. */
bool proof_visit(struct proof *proof, const void *question, const void *subject);
/* Ask last, once tampering_find has run. */
bool proof_is_unspoiled(const struct proof *proof);

struct variable *proof_variable(struct proof *proof, const struct node *name);
/* The names that read the variable. */
const struct mention *proof_reads(struct proof *proof, const struct variable *variable);
/* The names after a dot or in a pattern that are this word. */
const struct mention *proof_attributes(struct proof *proof, const char *word);
/* Whether the unit assigns or deletes this attribute of any object. */
bool proof_is_stored(struct proof *proof, const char *word);

/* Whether proof_reads has every read that can happen while this block runs. */
bool proof_sees_reads(struct proof *proof, const struct variable *variable);
/* The same, for good. */
bool proof_sees_all_reads(struct proof *proof, const struct variable *variable);
/* False in the body of a class with bases, since a metaclass can supply any name that is read there. */
bool proof_sees_namespace(struct proof *proof, const struct node *node);
/* Whether the global that is read at `node` cannot have been set from outside this unit's text. */
bool proof_sees_writes(struct proof *proof, const struct node *node);
/* Whether the expression is a builtin or an imported name, and one that the globs match. */
bool proof_is_library(struct proof *proof, const struct node *node, const char *const *globs);
/* The call that has the node as a plain argument, by position; or NULL. */
struct node *proof_call_with(const struct node *argument);
