/* The job's connections, inside the proxy. For each: read its request, decide, dial, and relay. */
#pragma once

#include "executor/egress/proxy.h"

/* Takes over the listening socket. Each connection frees itself. */
void connections_accept(struct proxy *proxy, int listener_fd);
/* Instead, for a job behind a relay: takes over the pipes of its tunnel. */
void connections_accept_tunnelled(struct proxy *proxy, int from_job_fd, int to_job_fd);
