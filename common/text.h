/* Turning untrusted bytes into text that is safe in JSON, terminals and pages. */
#pragma once

#include "common/arena.h"
#include "common/buffer.h"

/* The length of the longest valid UTF-8 prefix; all of it when the text is valid. */
size_t text_valid_length(struct bytes text);
/* Without the byte order mark that some editors put first. */
struct bytes text_skip_mark(struct bytes text);
/* How many bytes at the end begin a character that is not complete yet: 0 to 3. */
size_t text_incomplete_tail(struct bytes text);
/* Appends the text with U+FFFD for each byte that is not UTF-8. */
void text_append_repaired(struct buffer *out, struct bytes text);
/* The same, as a copy. Accepts NULL. */
const char *text_copy_repaired(struct arena *arena, const char *text);
/*
 * Appends the text with control and direction-changing characters spelled out as \x1b or \u202e.
 * Newlines and tabs pass only if `multiline`.
 */
void text_append_printable(struct buffer *out, struct bytes text, bool multiline);
/* For HTML and XML, in content and in quoted attributes. Control characters are spelled out as above. */
void text_append_markup(struct buffer *out, struct bytes text);
void text_append_hex(struct buffer *out, struct bytes bytes);

/* The entry of the NULL-ended list that needs the fewest edits to become `word`; NULL for an empty list. */
const char *text_nearest(const char *word, const char *const *candidates);
