/*
 * A pattern of Semgrep's language `generic`, as a regular expression. Both see text as words and punctuation.
 * But Semgrep's ellipsis cannot leave the brackets or the indented block that the match began in, and ours
 * can.
 */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

enum generic_use {
    GENERIC_FINDS,   /* an ellipsis that matches too much only adds findings */
    GENERIC_BOUNDS,  /* pattern-inside: the extent counts, so no ellipsis may be at either end */
    GENERIC_EXCUSES, /* under a negation: there may be no ellipsis */
};

/* Appends the expression. `pattern` is valid UTF-8. */
int generic_pattern_translate(const char *pattern, enum generic_use use, struct buffer *out,
                              struct error *err);
