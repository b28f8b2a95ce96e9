/* Writing a job's files and figures into a folder. Their names are untrusted. */
#pragma once

#include "clients/c/client.h"

/* Follows no link and replaces no file: a name that is taken fails, after all the others have been written.
 */
int save_files(int folder_fd, const struct reply *reply, struct error *err);
