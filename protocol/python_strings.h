/*
 * Finds the text of string literals in Python source, and nothing else: one pass, with no allocation. Where
 * it and the analyzer's lexer disagreed, a line would keep or lose its indent wrongly. No code would escape
 * the gate, which reads the result.
 */
#pragma once

#include "common/base.h"

/* Offsets in the source. An f-string has a piece on each side of each field. */
typedef void python_string_visitor(void *context, size_t start, size_t end);

/*
 * `source` is untrusted, and its lines end in \n. Visits each piece that is not empty, in order. Stops at a
 * literal that is never closed, or that nests deeper than Python allows.
 */
void python_strings_visit(const char *source, python_string_visitor *visit, void *context);
