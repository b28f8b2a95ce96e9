/* The job's connections, inside the proxy. For each: read its request, decide, dial, and relay. */
#pragma once

#include "executor/egress/proxy.h"

/* Takes over the listening socket. Each connection frees itself. */
void connections_accept(struct proxy *proxy, int listener_fd);
