/* What expanding a word runs and changes: substitutions, arithmetic and ${name:=value}. */
#pragma once

#include "analyzer/bash/commands/walker.h"

struct shell_site {
    struct shell_walker *walker;
    const struct shell_setting *setting;
    struct shell_step *step;
};

/* Once for each word of a step, before it is expanded. */
void shell_walk_word(const struct shell_site *site, const struct shell_word *word);
/* What shell_walk_word found for a substitution. NULL only after a fault. */
const struct shell_substitution *shell_substitution_of(const struct shell_site *site,
                                                       const struct shell_part *part);
/* Parses and walks text in which only substitutions and backslashes are special, and gives it as a word. */
const struct shell_word *shell_walk_document(const struct shell_site *site, const struct placed_text *text);
/*
 * For a word that is evaluated as arithmetic. Bash evaluates the value of each variable there as arithmetic
 * too, and runs the substitutions in its subscripts. So whatever may be other than a number is unknown code.
 */
void shell_check_arithmetic(const struct shell_site *site, const struct shell_word *word);
/* Walks the substitutions in text that bash may expand once more. */
void shell_walk_reexpanded(const struct shell_site *site, const struct shell_value *value);
/* Whether the expansion always gives a number, or nothing. */
bool shell_parameter_is_number(struct shell_walker *walker, const struct shell_word *word,
                               const struct shell_parameter *parameter);

static inline struct span shell_word_span(const struct shell_word *word)
{
    return placed_text_locate(word->text, word->range);
}
