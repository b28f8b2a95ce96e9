/* Writing HTML and XML from templates, so that no text of a case can reach a page unescaped. */
#pragma once

#include "common/json.h"

/*
 * Appends `template` with each {key} replaced by that member of `values`: escaped, and empty if absent.
 * {&key} is not escaped, and is only for markup that was itself made this way or that ships with lockgate.
 */
void markup_fill(struct buffer *out, const char *template, const json_t *values);
