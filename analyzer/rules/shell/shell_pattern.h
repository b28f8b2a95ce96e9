/* One pattern on shell: commands with metavariables and ellipses, read by the same parser as a block. */
#pragma once

#include "analyzer/bash/syntax/grammar.h"
#include "analyzer/regex.h"

enum word_pattern_kind {
    WORD_PATTERN_PIECES,
    WORD_PATTERN_RUN, /* ... or $...NAME */
    WORD_PATTERN_REGEX,
    WORD_PATTERN_SUBSTITUTION,
};

enum word_piece_kind {
    PIECE_TEXT,
    PIECE_METAVARIABLE,
    PIECE_VARIABLE, /* $name or ${NAME}, as the code spells it */
};

struct word_piece {
    enum word_piece_kind kind;
    struct bytes text; /* a metavariable's name has its $, and a variable's has none */
};

struct word_pattern {
    enum word_pattern_kind kind;
    struct LIST_OF(struct word_piece) pieces;
    const char *name; /* of a run, or NULL */
    struct regex *regex;
    const struct shell_part *substitution;
};

struct shell_pattern {
    struct arena arena;
    struct pair_map words; /* from each word to its word_pattern */
    struct LIST_OF(struct regex *) regexes;
    struct texts names; /* of the commands that any match has */
    const struct shell_command *first;
};

struct shell_pattern *shell_pattern_new(struct shell_grammar *grammar, struct bytes text, struct error *err);
void shell_pattern_delete(struct shell_pattern *pattern);

static inline const struct word_pattern *shell_pattern_word(const struct shell_pattern *pattern,
                                                            const struct shell_word *word)
{
    return pair_map_get(&pattern->words, word, NULL);
}

/* The text of a word that has nothing else, or NULL. */
static inline const char *word_pattern_text(const struct word_pattern *word)
{
    return word->kind == WORD_PATTERN_PIECES && word->pieces.count == 1 &&
                   word->pieces.items->kind == PIECE_TEXT
               ? word->pieces.items->text.data
               : NULL;
}
