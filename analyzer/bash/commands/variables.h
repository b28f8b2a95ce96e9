/*
 * Variables and functions. Each value that a variable has been given so far is a guess at it. It is certain
 * only if the whole block gives it one value, and does so before the use on every way there.
 *
 * A loop or a trap can put a later command before an earlier one. So a walk notes which facts it took to be
 * false. If one turns out true, the walk is stale, and the next one starts with all the facts found so far.
 */
#pragma once

#include "analyzer/bash/commands/walker.h"

enum {
    SHELL_MAX_GUESSES = 16
};

enum shell_fact {
    FACT_SET = 1 << 0,
    FACT_CHANGES = 1 << 1, /* it may have several values, or one that is not known */
    FACT_TEXT = 1 << 2,    /* it may be other than a number */
    FACT_ARRAY = 1 << 3,
    FACT_UNSET = 1 << 4,    /* which may remove a function of that name */
    FACT_FUNCTION = 1 << 5, /* a function may have the name */
    FACT_ALL = (1 << 6) - 1
};

struct shell_variable {
    const char *name;
    unsigned *facts; /* they last from one walk to the next */
    unsigned relied_facts;
    const struct shell_region *region;
    const struct shell_value *guesses[SHELL_MAX_GUESSES]; /* the latest first */
    size_t guess_count;
    struct data_flow flow;
    const struct shell_command *function;
    const struct shell_region *function_region;
};

struct shell_variable *shell_variable(struct shell_walker *walker, struct bytes name);
bool shell_variable_lacks(struct shell_walker *walker, struct shell_variable *variable, enum shell_fact fact);
void shell_variable_add_facts(struct shell_walker *walker, struct shell_variable *variable, unsigned facts);
bool shell_variable_is_certain(struct shell_walker *walker, const struct shell_setting *setting,
                               struct shell_variable *variable);
bool shell_may_be_function(struct shell_walker *walker, const char *name);
/* Whether it holds a number, or nothing. */
bool shell_variable_is_number(struct shell_walker *walker, struct shell_variable *variable);

/* `region` is where the value is sure to hold, or NULL. */
void shell_variable_set(struct shell_walker *walker, struct shell_variable *variable,
                        struct shell_value value, const struct shell_region *region);
/* For an argument that names a variable, as one of `read` does. NULL if the name cannot be worked out. */
struct shell_variable *shell_variable_named(struct shell_walker *walker, const struct shell_value *name);
/* For NAME=VALUE, NAME+=VALUE or NAME[SUBSCRIPT]=VALUE. Returns the same. */
struct shell_variable *shell_assign(struct shell_walker *walker, const struct shell_value *assignment,
                                    const struct shell_region *region);
/* Notes code that cannot be seen, and that may set any variable. */
void shell_note_unknown_here(struct shell_walker *walker, struct span span);

/* The length of the variable's name that the text starts with. */
size_t shell_name_length(const char *text);
