/* What echo, printf, cat and a few more write. */
#pragma once

#include "analyzer/bash/commands/walker.h"

/* Writes the call's output to its stream, as far as that is known. */
void shell_write_output(struct shell_walker *walker, const struct shell_call *call);
/* What printf makes of its format and the arguments after it. */
struct shell_value shell_format(struct shell_walker *walker, struct shell_values words);
