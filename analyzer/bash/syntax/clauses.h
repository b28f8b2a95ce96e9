/* The runs of words in a script: simple commands, tests, and the heads of `for` and `case`. */
#pragma once

#include "analyzer/bash/syntax/redirects.h"

/* Assignments, words and redirections, of which there may be none. */
int shell_read_simple(struct shell_reader *reader, struct shell_command *command,
                      struct pending_documents *pending);
/* After the [[. */
int shell_read_test(struct shell_reader *reader, struct shell_command *command,
                    struct pending_documents *pending);
/* After `for` or `select`, up to the `do`. */
int shell_read_for_head(struct shell_reader *reader, struct shell_command *command,
                        struct pending_documents *pending);
/* After `case`, and past the `in`. */
int shell_read_case_head(struct shell_reader *reader, struct shell_command *command,
                         struct pending_documents *pending);
/* The patterns of one branch, and their closing parenthesis. */
int shell_read_case_patterns(struct shell_reader *reader, struct shell_command *command);
/* Whether the word is spelled as one of these. */
bool shell_word_is_in(const struct shell_word *word, const char *const *spellings);
