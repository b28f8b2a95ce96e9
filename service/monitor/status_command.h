/* `lockgate status`: asks the monitor of a service on this host, and prints its answer. */
#pragma once

#include <stdbool.h>

/* `state_flag` is --state, or NULL. Returns the exit code. */
int status_show(const char *state_flag, bool as_json);
