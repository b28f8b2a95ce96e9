/* Constants: sets of them, literals, and string operations. folding.c finds the set for an expression. */
#pragma once

#include "analyzer/python/names/scopes.h"

/* In a text, stands for a part that is not known. UTF-8 never has this byte. */
#define CONSTANT_GAP "\xff"

enum {
    CONSTANTS_MAX_COUNT = 64,
    FOLDING_MAX_SPENT_BYTES = 32 * 1024 * 1024,
    FOLDING_STEP_COST = 32
};

enum constant_kind {
    CONSTANT_TEXT, /* str or bytes */
    CONSTANT_NUMBER,
    CONSTANT_SINGLETON,
};

struct constant {
    enum constant_kind kind;
    struct bytes text; /* followed by a NUL; an integer is in decimal */
    struct constant *next;
};

struct constants {
    struct constant *first;
    size_t count;
    bool is_open; /* it may also be something else */
};

struct folding {
    struct scopes *scopes;
    unsigned depth;
    size_t spent_bytes;
    /* If set, a variable has only the values that can reach the place where it is read. */
    const struct reaching_context *order;
    struct constants (*fold_part)(struct folding *folding, struct node *node); /* set by folding.c */
};

/* A call of a string's method. An argument is NULL unless it is one known text. */
struct text_method {
    const char *name;
    const struct constant *first;
    const struct constant *second;
    bool has_arguments;
    bool has_third;
};

struct slice {
    bool is_given[3];
    long parts[3]; /* start, stop, step */
};

/* Such as __name__. */
bool is_dunder(struct bytes word);
bool constant_is_whole_text(const struct constant *constant);
/* Whether the expression is certain to be one of the listed constants. */
bool constants_are_known(struct constants constants);
bool constants_have_text(struct constants set);

void constants_add(struct folding *folding, struct constants *set, enum constant_kind kind,
                   struct bytes text);
struct constants constants_single(struct folding *folding, enum constant_kind kind, struct bytes text);
void constants_merge(struct folding *folding, struct constants *set, struct constants more);
bool constants_are_spent(const struct folding *folding);

/* Appends a TOKEN_STRING_TEXT with its escapes decoded. A character that cannot be known is CONSTANT_GAP. */
void literal_append_text(struct buffer *out, const struct unit *unit, const struct token *token);
/* Appends an integer in decimal if it fits 64 bits, and any other number as it is written. */
void literal_append_number(struct buffer *out, const struct unit *unit, const struct token *token);

/* What the values look like inside a string: what is not known is a gap. */
struct constants constants_as_texts(struct folding *folding, struct constants values);
struct constants constants_concatenate(struct folding *folding, struct constants left,
                                       struct constants right);
struct constants constants_repeat(struct folding *folding, struct constants texts, long count);
/* `slice` is NULL if it is not known. */
struct constants constants_slice(struct folding *folding, struct constants texts, const struct slice *slice);
struct constants constants_apply_method(struct folding *folding, struct bytes text,
                                        const struct text_method *method);
