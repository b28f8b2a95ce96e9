/*
 * The shell front end. It turns a block into an outline of what would run, for rules/shell/ to match.
 *
 *     syntax/     text -> commands and words, cut as bash cuts them -> tree-sitter -> a tree
 *     commands/   the tree -> arguments -> what each command starts, through wrappers, functions and nested
 * text
 */
#pragma once

#include "analyzer/bash/outline.h"
#include "analyzer/bash/syntax/grammar.h"

/* The block's standard input. */
struct shell_input {
    struct bytes text;
    bool is_whole; /* nothing else can follow it */
};

/* Fills unit->source with the block's runnable text. It may set the unit's fault. */
void shell_read(struct unit *unit, struct bytes block);
/* The outline lives in `memory`, which starts empty. Fails with the unit's fault. */
int shell_outline_block(struct unit *unit, struct shell_grammar *grammar, struct shell_input input,
                        struct arena *memory, struct shell_outline *outline);
void shell_release(struct unit *unit);
