/* The `query` matcher. tree-sitter's C library leaves predicates to its caller, so they are evaluated here.
 */
#pragma once

#include "analyzer/python/syntax/parser.h"

struct tree_query;

struct tree_query *query_new(struct bytes source, struct error *err);
void query_delete(struct tree_query *query);
/* Calls `found` with the first and the last token of each @match. Sets the unit's fault if it cannot look at
 * every match.
 */
void query_run(const struct tree_query *query, struct unit *unit,
               void (*found)(void *context, const struct token *first, const struct token *last),
               void *context);
