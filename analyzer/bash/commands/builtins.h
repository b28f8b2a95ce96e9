/* The builtins that run text, set variables or change what a name means. */
#pragma once

#include "analyzer/bash/commands/walker.h"

/* Follows what the call does, if it is one of them. Returns whether that has covered its output too. */
bool shell_follow_builtin(struct shell_walker *walker, const struct shell_call *call);
