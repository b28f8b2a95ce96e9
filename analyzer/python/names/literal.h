/* The value of a literal's text. */
#pragma once

#include "analyzer/python/syntax/lexer.h"

/* Appends a TOKEN_STRING_TEXT with its escapes decoded. A character that cannot be known is CONSTANT_GAP. */
void literal_append_text(struct buffer *out, const struct unit *unit, const struct token *token);
/* Appends an integer in decimal if it fits 64 bits, and any other number as it is written. */
void literal_append_number(struct buffer *out, const struct unit *unit, const struct token *token);
