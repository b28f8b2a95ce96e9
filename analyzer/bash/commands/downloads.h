/* Files in which the block saves a download, so that a later command that runs one can be traced to it. */
#pragma once

#include "analyzer/bash/commands/walker.h"

/* Records the files that the call fetches, and its copies of such data. */
void shell_follow_download(struct shell_walker *walker, const struct shell_call *call);
