/*
 * From a script's commands, in the order of the text, to their tree, by tree-sitter-bash.
 *
 * That grammar cuts words, comments and here-documents in other places than bash does: it refuses valid text,
 * and takes some commands for plain text. So it reads only a plain rendering, in which each simple command is
 * one letter, and which keeps the reserved words and the brackets.
 */
#pragma once

#include "analyzer/bash/syntax/reader.h"

struct rendered_command {
    struct shell_command *command;
    size_t offset; /* in the rendering */
};

struct shell_rendering {
    struct buffer text;
    struct LIST_OF(struct rendered_command) commands;
};

/* For one thread at a time. It costs nothing until it is first used. */
struct shell_grammar *shell_grammar_new(void);
void shell_grammar_delete(struct shell_grammar *grammar);

/* Links the commands into lists and bodies. Fails unless the grammar finds exactly those commands. */
int shell_grammar_build(struct shell_reader *reader, const struct shell_rendering *rendering,
                        struct shell_command **first);
