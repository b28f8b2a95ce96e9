/* Tokens to nodes, by way of tree-sitter. */
#pragma once

#include <tree_sitter/api.h>

#include "analyzer/python/syntax/node.h"

struct parser;

const TSLanguage *tree_sitter_python(void);

struct parser *parser_new(struct error *err);
void parser_delete(struct parser *parser);

/* Fills unit->tree and unit->nodes, or sets the unit's fault. */
int parser_run(struct parser *parser, struct unit *unit);
void parser_forget(struct unit *unit);
/* The tokens at the two ends of a node of unit->tree. */
const struct token *parser_first_token(const struct unit *unit, TSNode node);
const struct token *parser_last_token(const struct unit *unit, TSNode node);
