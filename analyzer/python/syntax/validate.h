/*
 * tree-sitter's grammar is made for editors, and accepts much that CPython does not. This refuses it, so that
 * later passes see only the shapes that node.h describes.
 */
#pragma once

#include "analyzer/python/syntax/node.h"

int validate_tree(struct unit *unit);
/* Sets the fault "invalid syntax" at this token. */
int validate_refuse_token(struct unit *unit, const struct token *token);
