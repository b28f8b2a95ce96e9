/* One pattern: Python with metavariables and ellipses, read by the same front end as the code. */
#pragma once

#include "analyzer/python/syntax/parser.h"
#include "analyzer/regex.h"

#define ELLIPSIS "..."
#define METAVARIABLE_ANY "$_"

enum literal_kind {
    LITERAL_NONE,
    LITERAL_VALUE,        /* a string, a number, True, False or None */
    LITERAL_ANY_TEXT,     /* "..." */
    LITERAL_REGEX,        /* "=~/regex/flags" */
    LITERAL_METAVARIABLE, /* "$X" */
    LITERAL_SIDE_BY_SIDE, /* "..." "..." */
    LITERAL_FORMATTED,    /* an f-string with fields or ellipses */
};

struct literal {
    enum literal_kind kind;
    struct bytes text; /* as in struct constant */
    struct regex *regex;
};

struct pattern {
    struct unit unit;
    struct budget budget;
    struct arena arena;
    struct literal *literals; /* one for each node */
    /* An expression, an assignment, a decorator or a statement; or the module, for several statements. */
    const struct node *root;
};

struct pattern *pattern_new(struct parser *parser, struct bytes text, struct error *err);
void pattern_delete(struct pattern *pattern);
/* From the text =~/regex/flags. */
struct regex *pattern_compile_string_regex(struct bytes text, struct error *err);

static inline const struct literal *pattern_literal(const struct pattern *pattern, const struct node *node)
{
    return &pattern->literals[node - pattern->unit.nodes];
}

/* These four look through whatever only wraps a lone word, such as a statement or an annotation. */

static inline bool is_ellipsis(const struct node *pattern)
{
    return pattern->first == pattern->last && string_is(pattern->first->word, ELLIPSIS);
}

/* $...X */
static inline bool is_list_metavariable(const struct node *pattern)
{
    return pattern->first == pattern->last && pattern->first->word[0] == '$' &&
           pattern->first->word[1] == '.';
}

static inline bool is_metavariable(const struct node *pattern)
{
    return pattern->first == pattern->last && pattern->first->word[0] == '$' &&
           pattern->first->word[1] != '.';
}

/* Whether it stands for any number of a list's items. */
static inline bool is_variadic(const struct node *pattern)
{
    return is_ellipsis(pattern) || is_list_metavariable(pattern);
}

/* <... X ...> */
static inline bool is_deep(const struct node *pattern)
{
    return pattern->kind == NODE_PARENTHESES && (pattern->first->flags & TOKEN_DEEP);
}

/* ($X: type) */
static inline bool is_typed(const struct node *pattern)
{
    return pattern->kind == NODE_WALRUS && (pattern->first[1].flags & TOKEN_TYPED);
}

static inline const struct node *pattern_unwrap(const struct node *pattern)
{
    while ((pattern->kind == NODE_PARENTHESES && !is_deep(pattern)) || pattern->kind == NODE_ANNOTATION)
        pattern = pattern->child;
    return pattern;
}

/* Whether it is a name or a metavariable, with any number of the same as attributes. */
bool pattern_is_dotted(const struct node *pattern);
