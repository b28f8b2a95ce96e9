/* Writing HTML and XML from templates, so that no text of a case can reach a page unescaped. */
#pragma once

#include "common/json.h"

/* Appends `template` with each {key} replaced by that member of `values`: escaped, and empty if absent. */
void markup_fill(struct buffer *out, const char *template, const json_t *values);
/* The same, consuming the reference to `values`, so that json_pack(...) can be the argument. */
void markup_fill_new(struct buffer *out, const char *template, json_t *values);
