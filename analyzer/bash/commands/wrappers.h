/* Programs and builtins that start the command in their arguments. */
#pragma once

#include "analyzer/bash/commands/walker.h"

/* Follows the call to what it starts. False if it is no wrapper. */
bool shell_follow_wrapper(struct shell_walker *walker, const struct shell_call *call);
