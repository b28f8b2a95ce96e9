/* The canary host's services, in the test namespace's own network namespace, which has only a loopback. */
#pragma once

#include "common/error.h"

/* Returns the descriptor, or -1. Closing it takes the listener down again. */
int listener_open(const char *name, struct error *err);
/* Whether a connection or data has arrived. */
bool listener_was_reached(int fd);
/* The known name that is nearest to this one. */
const char *listener_nearest_name(const char *name);
