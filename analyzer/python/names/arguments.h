/* Finding one argument of a call. */
#pragma once

#include "analyzer/python/syntax/node.h"

enum {
    ARGUMENT_NO_POSITION = -1
};

struct argument {
    struct node *node; /* NULL when it is not written out */
    bool is_hidden;    /* it may be inside a *sequence or a **mapping */
};

/* `keyword` may be NULL. It sees into *(a, b) and **{"key": value} when they are written in place. */
struct argument argument_find(const struct unit *unit, const struct node *call, int position,
                              const char *keyword);
/* The call that has this node as its callee, or NULL. */
struct node *argument_call_of(struct node *callee);
/* The value under the keyword, if `options` is a dictionary or a call of dict that has it; else NULL. */
struct node *argument_find_in_options(const struct unit *unit, struct node *options, const char *keyword);
