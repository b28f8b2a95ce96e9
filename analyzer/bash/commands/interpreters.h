/* Shells, Python and other programs that run the text that they are given. */
#pragma once

#include "analyzer/bash/commands/walker.h"

/* Follows the call into its code. False if it is no interpreter. */
bool shell_follow_interpreter(struct shell_walker *walker, const struct shell_call *call);
/* For `source` and `.`. */
void shell_follow_source(struct shell_walker *walker, const struct shell_call *call);
