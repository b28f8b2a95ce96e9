/* The words and redirections of one command. */
#pragma once

#include "analyzer/bash/commands/walker.h"

/* Adds the step's redirections to the setting. */
void shell_walk_redirects(struct shell_walker *walker, struct shell_setting *setting,
                          struct shell_step *step);
void shell_walk_simple(struct shell_walker *walker, const struct shell_setting *setting,
                       struct shell_step *step);
/* Those of a test, of arithmetic, or of the head of `for` or `case`. */
void shell_walk_head(struct shell_walker *walker, const struct shell_setting *setting,
                     struct shell_step *step);
