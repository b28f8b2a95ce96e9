/* Backslash escapes, as $'...', printf and echo -e read them. */
#pragma once

#include "analyzer/bash/syntax/placed_text.h"

enum escape_style {
    ESCAPES_QUOTED, /* a NUL ends the text */
    ESCAPES_FORMAT, /* a NUL is dropped, as by a shell that reads it */
    ESCAPES_ECHO,   /* the same, and an octal number has a 0 before it */
};

/* Appends what the range stands for. An escape that depends on the locale, or ends the output, is a gap. */
void shell_unescape(struct arena *arena, struct placed_text *out, const struct placed_text *from,
                    struct span range, enum escape_style style);
