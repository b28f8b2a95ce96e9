/* The `query` matcher. tree-sitter's C library leaves predicates to its caller, so they are evaluated here.
 */
#pragma once

#include "analyzer/python/syntax/parser.h"

struct query;

struct query *query_new(struct bytes source, struct error *err);
void query_delete(struct query *query);
/* Calls `found` with the first token of each @match. Sets the unit's fault if it cannot look at every match.
 */
void query_run(const struct query *query, struct unit *unit,
               void (*found)(void *context, const struct token *token), void *context);
