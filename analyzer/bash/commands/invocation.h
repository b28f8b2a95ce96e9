/* From a command's arguments to the function, the builtin or the program that they start. */
#pragma once

#include "analyzer/bash/commands/walker.h"

void shell_invoke(struct shell_walker *walker, struct shell_call call);
