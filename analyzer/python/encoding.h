/* Python files as people save them, turned into UTF-8. */
#pragma once

#include "common/buffer.h"

/*
 * Appends a script's text, following its byte order mark (UTF-8 or UTF-16) or its coding cookie. Line ends
 * are kept. A cookie that names an unsupported encoding is left for the gate, which rejects it. On failure
 * `out` holds the text before the bad byte.
 */
int encoding_decode(struct bytes file, struct buffer *out, struct error *err);

/* The name in the coding cookie, as a part of `text`, if that encoding is not supported. Else empty. */
struct bytes encoding_unsupported_cookie(struct bytes text);
bool encoding_is_utf16(struct bytes file);
void encoding_append_character(struct buffer *out, int32_t character);
