/* The constants that an expression may come to, through variables, operators and string methods. */
#pragma once

#include "analyzer/python/names/scopes.h"

/* In a text, stands for a part that is not known. UTF-8 never has this byte. */
#define CONSTANT_GAP "\xff"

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

struct folder {
    struct scopes *scopes;
    unsigned depth;
    size_t spent_bytes;
};

/* Results live in the unit's pool. Work is bounded: what is too costly to fold is open. */
struct constants constants_of(struct folder *folder, struct node *node);
struct constants constants_of_elements(struct folder *folder, struct node *node);
struct constants constants_of_variable(struct folder *folder, struct variable *variable, bool elements);

bool constant_is_whole_text(const struct constant *constant);
/* Whether the expression is certain to be one of the listed constants. */
bool constants_are_known(struct constants constants);

/* For the folding of operations. */
void constants_add(struct folder *folder, struct constants *set, enum constant_kind kind, struct bytes text);
void constants_merge(struct folder *folder, struct constants *set, struct constants more);
bool constants_are_spent(const struct folder *folder);
