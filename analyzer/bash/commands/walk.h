/* Goes through a block's commands in the order of its text, and into all that they run. */
#pragma once

#include "analyzer/bash/commands/walker.h"

/* The caller sets the walker's members up to `table`, and `common_facts`. `input` is the block's own. */
void shell_walk(struct shell_walker *walker, const struct shell_command *first,
                const struct shell_value *input);
