/* One program from the shell: its request, its output as it comes, and how it ended. */
#pragma once

#include "clients/c/run_request.h"

/* Returns the exit code of `lockgate run`. */
int run_program(const struct run_options *options);
