/* Brace expansion: a{b,c} and {1..3}. */
#pragma once

#include "analyzer/bash/commands/walker.h"

enum {
    SEQUENCE_PARTS = 3 /* two braces, and the text between them */
};

/* A part of the word, or a term of a sequence. */
struct brace_piece {
    const struct shell_part *part;
    const char *term; /* with it, `part` is the sequence */
};
struct brace_pieces LIST_OF(struct brace_piece);

struct brace_expansion {
    struct LIST_OF(struct brace_pieces) words;
    bool is_cut_short;  /* there are more */
    bool has_more_text; /* and they may be other than numbers */
    bool makes_syntax;  /* bash may find expansions in the results that the word does not show */
};

struct brace_expansion shell_expand_braces(struct shell_walker *walker, const struct shell_word *word);
