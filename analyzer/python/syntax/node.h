/* The syntax tree that the gate works on: tree-sitter's named nodes, tied to the real tokens. */
#pragma once

#include "analyzer/python/syntax/lexer.h"

#define FOR_CHILDREN(name, of) for (struct node * (name) = (of)->child; name; (name) = (name)->next)

/* Comments give the children; [x] is optional. */
enum node_kind {
    NODE_OTHER,
    NODE_DROPPED, /* never in a tree: its children take its place */
    NODE_MISREAD, /* what the grammar makes of Python 2, or makes wrongly of Python 3 */

    NODE_NAME,
    NODE_ATTRIBUTE, /* object, name */
    NODE_SUBSCRIPT, /* object, index... */
    NODE_CALL,      /* function, arguments or a generator */
    NODE_STRING,    /* field... */
    NODE_STRINGS,   /* string... */
    NODE_NUMBER,
    NODE_SINGLETON, /* True, False, None */
    NODE_PARENTHESES,
    NODE_TUPLE,
    NODE_LIST,
    NODE_SET,
    NODE_DICTIONARY,    /* pair or double star... */
    NODE_COMPREHENSION, /* element, for clause or if clause... */
    NODE_BINARY,
    NODE_UNARY,
    NODE_AWAIT,
    NODE_COMPARISON,
    NODE_NOT,
    NODE_BOOLEAN,
    NODE_CONDITIONAL, /* value, condition, other value */
    NODE_LAMBDA,      /* [parameters], body */
    NODE_WALRUS,      /* name, value */
    NODE_YIELD,
    NODE_AS, /* value or pattern, target */

    NODE_FIELD, /* value, [format] */
    NODE_FORMAT,
    NODE_SLICE,
    NODE_PAIR,
    NODE_DOUBLE_STAR,
    NODE_ARGUMENTS,
    NODE_KEYWORD,    /* name, value */
    NODE_FOR_CLAUSE, /* target, iterable */
    NODE_IF_CLAUSE,
    NODE_PARAMETERS,
    NODE_PARAMETER, /* name or double star, [annotation], [default]; a bare one is not wrapped */
    NODE_SEPARATOR, /* the * or / among parameters */
    NODE_ANNOTATION,
    NODE_BOUND, /* annotation, annotation */
    NODE_TYPE_PARAMETERS,
    NODE_DOTTED,   /* name... */
    NODE_RENAMED,  /* dotted, name */
    NODE_RELATIVE, /* [dotted] */
    NODE_WILDCARD,
    NODE_WITH_ITEM,
    NODE_PATTERN,
    NODE_CLASS_PATTERN,   /* dotted, pattern... */
    NODE_KEYWORD_PATTERN, /* name, pattern */
    NODE_STAR_PATTERN,
    NODE_ASSIGNMENT, /* target, [annotation], [value or assignment] */
    NODE_AUGMENTED,  /* target, value */
    NODE_BLOCK,
    NODE_MODULE,

    /* From here on, each may start a line. */
    NODE_STATEMENT,
    NODE_EXPRESSION_STATEMENT,
    NODE_IMPORT,      /* dotted or renamed... */
    NODE_IMPORT_FROM, /* dotted or relative, then dotted or renamed... or a wildcard */
    NODE_DECLARATION, /* global or nonlocal: name... */
    NODE_DELETE,
    NODE_RETURN,
    NODE_RAISE,
    NODE_ASSERT,
    NODE_JUMP, /* break, continue */
    NODE_TYPE_ALIAS,
    NODE_IF,    /* also elif: condition, block, clause... */
    NODE_WHILE, /* condition, block, [else] */
    NODE_FOR,   /* target, iterable, block, [else] */
    NODE_TRY,
    NODE_EXCEPT,
    NODE_ELSE,
    NODE_MATCH, /* subject..., block */
    NODE_CASE,  /* pattern..., [if clause], block */
    NODE_DECORATOR,
    NODE_FUNCTION, /* name, [type parameters], parameters, [annotation], block */
    NODE_CLASS,    /* name, [type parameters], [arguments], block */
};

enum node_flag {
    /* Set by validate.c. */
    NODE_IS_TARGET = 1 << 0,
    NODE_IN_FUNCTION = 1 << 1,
    NODE_IN_LOOP = 1 << 2,
    NODE_IN_PATTERN = 1 << 3,
    /* Set by names/. */
    NODE_IS_UNREAD = 1 << 4,   /* a name that is not the read of a variable */
    NODE_IS_FOLLOWED = 1 << 5, /* the resolver sees where this value goes, or it goes nowhere */
};

/* A leading * is left out of every node, because the grammar binds it too tightly: see node_is_starred. */
struct node {
    uint8_t kind;
    uint8_t flags;
    uint8_t indent; /* how many indented blocks tree-sitter has it in */
    const struct token *first;
    const struct token *last;
    struct node *parent;
    struct node *child;
    struct node *next;
    struct scope *scope;
    struct cell *cell; /* what it may stand for; NULL for nothing that has a name */
};

static inline struct span node_span(const struct node *node)
{
    const struct token *last = node->last;

    while (last > node->first && (last->kind == TOKEN_NEWLINE || last->kind == TOKEN_END))
        last--;
    return (struct span){node->first->start, last->end};
}

static inline bool node_is_starred(const struct node *node)
{
    return !(node->first->flags & TOKEN_STARTS_LINE) && (node->first[-1].flags & TOKEN_UNPACKS);
}

static inline bool node_is_sequence(const struct node *node)
{
    return node->kind == NODE_TUPLE || node->kind == NODE_LIST;
}

static inline bool node_follows(const struct node *node, const char *word)
{
    return !(node->first->flags & TOKEN_STARTS_LINE) && token_is(node->first - 1, word);
}

static inline struct node *node_last_child(const struct node *node)
{
    struct node *child = node->child;

    while (child && child->next)
        child = child->next;
    return child;
}

static inline struct node *node_unwrap(struct node *node)
{
    while (node->kind == NODE_PARENTHESES)
        node = node->child;
    return node;
}

static inline bool node_contains(const struct node *outer, const struct node *inner)
{
    return outer <= inner && inner->first <= outer->last;
}

static inline struct node *node_child_of_kind(const struct node *node, enum node_kind kind)
{
    struct node *child = node->child;

    while (child && child->kind != kind)
        child = child->next;
    return child;
}

/* The name after the dot. */
static inline const char *node_attribute(const struct node *attribute)
{
    return attribute->child->next->first->word;
}

/* The grammar reads `x := a if b else c` as `(x := a) if b else c`. This is the whole of such an expression.
 */
static inline struct node *node_whole_walrus(struct node *node)
{
    while ((node->parent->kind == NODE_CONDITIONAL || node->parent->kind == NODE_BOOLEAN) &&
           node->parent->child == node)
        node = node->parent;
    return node;
}

/* Likewise `as` attaches to the last operand. This is the whole expression before it. */
static inline struct node *node_whole_as(struct node *node)
{
    while (node->parent->kind >= NODE_NOT && node->parent->kind <= NODE_LAMBDA && !node->next)
        node = node->parent;
    return node;
}
