/*
 * Whether the queries, patterns and other texts of rule files compile. The first mistake is the error.
 * Each is {text, place, rule}. All but a tree-sitter query also have the `key` that holds them, and a `kind`
 * for formula_check_text.
 */
#pragma once

#include "common/json.h"

/* In a confined child, if there are any. */
int query_check_confined(json_t *queries, struct error *err);
int query_check_here(const json_t *queries, struct error *err);
