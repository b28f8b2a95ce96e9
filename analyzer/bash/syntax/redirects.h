/* Redirections, and the bodies of here-documents. */
#pragma once

#include "analyzer/bash/syntax/reader.h"

/* The here-documents whose bodies start after the present line. Start one as {0}. */
struct pending_documents {
    struct LIST_OF(struct shell_redirect *) list;
    bool is_in_substitution;
};

/* Adds a redirection to the command, if one comes next. Returns 1, 0 if there is none, or -1. */
int shell_read_redirect(struct shell_reader *reader, struct shell_command *command,
                        struct pending_documents *pending);
/* Moves past a line end, if one comes next, and past the bodies that follow it. Returns the same. */
int shell_read_line_end(struct shell_reader *reader, struct pending_documents *pending);
/* Moves past blanks, comments and line ends. */
int shell_skip_lines(struct shell_reader *reader, struct pending_documents *pending);
