/* What all taint rules share while they look at one unit. Each fact is worked out when it is first needed. */
#pragma once

#include "analyzer/rules/hits.h"
#include "analyzer/rules/taint/origin.h"

/* The way from a variable to one of its members or items. */
struct key_path {
    const char *keys[ORIGIN_MAX_DEPTH];
    size_t count;
    bool is_open; /* it leads to some unknown part of what the keys name */
    size_t links; /* how many attributes and items it goes through, with or without a key */
};

/* Two names for one object: `here` in the variable that has this alias, and `there` in the other. */
struct alias {
    struct key_path here;
    struct variable *other;
    struct key_path there;
    bool is_given; /* this variable got the object from the other */
    const struct alias *next;
};

struct taint_program {
    struct search *search;
    struct unit *unit;
    struct hits *hits;

    /* Memory: see session/memory.h. */
    bool remembers;       /* later units will see what this one defines */
    const json_t *before; /* from earlier blocks */
    json_t *change;       /* from the request's earlier units */
    json_t *learned;      /* from this unit */
    const char *module;   /* an uploaded file's name as a module; NULL for a block */
    const char *digest;

    bool is_indexed;
    bool has_functions;
    bool has_star_import;
    bool stores_any_attribute;   /* it may assign to one without naming it */
    struct variable **variables; /* for each node */
    const char **item_keys;      /* likewise */
    struct LIST_OF(const char *) number_keys;
    struct pair_map facts;
    bool has_aliases;
};

struct nested_function {
    struct node *node;
    const struct nested_function *next;
};

struct formal {
    struct node *name;
    struct node *fallback; /* its default, or NULL */
    enum formal_kind {
        FORMAL_PLAIN,
        FORMAL_KEYWORD_ONLY,
        FORMAL_REST,
        FORMAL_KEYWORDS,
        FORMAL_POSITIONAL_ONLY,
    } kind;
};
struct formals LIST_OF(struct formal);

static inline bool formal_is_positional(enum formal_kind kind)
{
    return kind == FORMAL_PLAIN || kind == FORMAL_POSITIONAL_ONLY;
}

/* Whether other units come before or after this one. */
static inline bool program_has_memory(const struct taint_program *program)
{
    return program->remembers || program->before || json_object_get(program->change, "taint");
}

/* Call this before the rest. */
void program_index(struct taint_program *program);
struct variable *program_variable(struct taint_program *program, const struct node *name);
const char *program_intern(struct taint_program *program, const char *text);

/* The key of an item with this index or dictionary key; NULL unless that is a plain constant. */
const char *program_item_key(struct taint_program *program, const struct node *index);
const char *program_number_key(struct taint_program *program, size_t number);
const char *program_text_key(struct taint_program *program, struct bytes text);
/* The key that an attribute or a subscript reads; NULL if it could be any. */
const char *program_key(struct taint_program *program, const struct node *access);
void key_path_add(struct key_path *path, const char *key);
/* The variable that globals()["name"] is; else NULL. */
struct variable *program_named_global(struct taint_program *program, const struct node *node);
/* The variable that the expression is, or is a part of. NULL if there is none. */
struct variable *program_place(struct taint_program *program, struct node *node, struct key_path *path);
/* Sets the unit's fault. */
void program_refuse_nesting(struct taint_program *program, const struct node *node);
/* Those of its parts, or else those of the whole variable. */
const struct alias *program_aliases(struct taint_program *program, const struct variable *variable,
                                    bool of_parts);

/* Whether the unit has a method of this name. */
bool program_has_method(const struct taint_program *program, const char *name);
bool program_has_several_methods(const struct taint_program *program, const char *name);
/* Whether it assigns to an attribute of this name. */
bool program_stores_attribute(const struct taint_program *program, const char *name);
/* Whether the variable is ever given an attribute of something, such as a method. */
bool program_holds_attribute(struct taint_program *program, const struct variable *variable);
/* The functions, methods and lambdas that the function or module with this scope defines itself. */
const struct nested_function *program_functions_in(const struct taint_program *program,
                                                   const struct scope *scope);
struct formals program_formals(struct taint_program *program, struct node *function);
/* The function, lambda or class that the binding gives to its variable; else NULL. */
struct node *program_definition_of(const struct binding *binding);
/* The class in whose body the function stands; else NULL. */
struct node *program_class_of(const struct node *function);
/* The first of its decorators; else NULL. */
struct node *program_decorators_of(const struct node *definition);
/* The last name of a name or an attribute; else "". */
const char *program_last_name(const struct node *node);
/* The function or module that the scope's variables belong to. */
const struct scope *program_owner_of(const struct scope *scope);
