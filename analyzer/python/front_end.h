/*
 * The Python front end. Each stage adds to the unit:
 *
 *     syntax/source    bytes -> the text that will run
 *     syntax/lexer     text -> tokens, as CPython's tokenizer cuts them
 *     syntax/parser    tokens -> a plain rendering -> tree-sitter -> nodes
 *     names/resolver   nodes -> scopes -> what each expression may stand for -> references, for rules/match
 *
 * The functions here need only the tokens, so they work with the gate off too.
 */
#pragma once

#include "analyzer/unit.h"
#include "common/json.h"

/* The first two stages. It may set the unit's fault. */
void python_read(struct unit *unit, struct bytes text);
void python_release(struct unit *unit);

/* Each appends to an array, and adds nothing that an earlier call with the same array and unit has added. */
void python_list_names(struct unit *unit, json_t *names);
/* Absolute imports only. For `from a.b import c` that is a.b. */
void python_list_imports(struct unit *unit, json_t *imports);
