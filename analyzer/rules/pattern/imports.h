/* Imports, by the dotted path of what they bring: `from a import b` and `import a.b.c` both import a.b. */
#pragma once

#include "analyzer/rules/pattern/attempt.h"

static inline bool node_is_import(const struct node *node)
{
    return node->kind == NODE_IMPORT || node->kind == NODE_IMPORT_FROM;
}

/* Both are imports. */
node_matcher match_import;
/* Whether this block uses something that the pattern imports, through a global of an earlier block. */
bool import_is_remembered(struct attempt *attempt, const struct node *pattern);
