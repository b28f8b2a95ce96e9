/* The state folder, which holds a service's sockets, keys and audit log. */
#pragma once

#include "common/error.h"

/* The absolute form of --state, or of the XDG state folder when `flag` is NULL. The caller frees it. */
char *state_path(const char *flag, struct error *err);
