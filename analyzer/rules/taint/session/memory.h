/*
 * Reads what earlier blocks and uploaded files have left, in the "taint" section of the session's context.
 * remember.c writes it. Each key is a rule's key, a letter and a name, with spaces between them:
 *
 *     RULE v NAME   the value of a global
 *     RULE d ID     a function or a class: a list of digests, one for each summary that its block has given
 * it RULE s        some value or summary has a source in it RULE u        some summary differs from the
 * shared one, and so may those of functions that call it
 *     * a NAME      a global's aliases
 *     * c DIGEST    a summary. Rules with the same sources often come to the same one.
 *     * f NAME      whether a global has only ever been bound to the code's own definitions
 *     * m NAME      the globals of an uploaded module
 *     * t NAME      some code assigns to an attribute of this name
 *     * n NAME      some class has a method of this name
 *
 * For f and t, the name * stands for code that may have changed any.
 *
 * The rule * has no patterns. Its summaries stand in for those of any rule that matched nothing in a block.
 */
#pragma once

#include "analyzer/rules/taint/run.h"

#define MEMORY_ANY_RULE "*"
#define MEMORY_ANY_NAME "*"

enum memory_kind {
    MEMORY_VALUE = 'v',
    MEMORY_DEFINITION = 'd',
    MEMORY_HAS_SOURCES = 's',
    MEMORY_HAS_SUMMARIES = 'u',
    MEMORY_ALIASES = 'a',
    MEMORY_CONTENT = 'c',
    MEMORY_FIXED = 'f',
    MEMORY_MODULE = 'm',
    MEMORY_STORED = 't',
    MEMORY_METHOD = 'n',
};

/* The caller frees it. */
char *memory_key(const char *rule, enum memory_kind kind, const char *name);
/* NULL if there is no such entry. */
const json_t *memory_get(const struct taint_program *program, const char *rule, enum memory_kind kind,
                         const char *name);

const struct value *memory_value(struct taint_run *run, struct taint_root *root);
/* About how many functions and classes that value has, without loading it. */
size_t memory_count_definitions(const struct taint_run *run, const struct taint_root *root);
void memory_load_definition(struct taint_run *run, struct definition *definition);
struct key_path memory_read_path(struct taint_program *program, const json_t *path);
/* Whether this unit or an earlier one may have assigned to an attribute of this name. */
bool memory_may_be_stored(const struct taint_program *program, const char *attribute);
/* The same, but only by an assignment that names it. */
bool memory_is_stored_by_name(const struct taint_program *program, const char *attribute);
/* Whether the variable is sure to hold a function or a class of the code's own, or an instance of one. */
bool memory_is_fixed(struct taint_program *program, const struct variable *variable);
