/* From words to arguments. It has no effects, so it can be repeated for each guess at the variables. */
#pragma once

#include "analyzer/bash/commands/effects.h"

struct shell_expansion {
    struct shell_site site;
    size_t choice;       /* which guess to take, from the latest back */
    size_t choice_count; /* grows to the most that a variable had */
};

/* The word has been through shell_walk_word. */
void shell_expand(struct shell_expansion *expansion, const struct shell_word *word, struct shell_values *out);
/* Without braces, splitting and globs, as for an assignment. */
struct shell_value shell_expand_whole(struct shell_expansion *expansion, const struct shell_word *word);
