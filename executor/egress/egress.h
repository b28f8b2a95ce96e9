/*
 * The executor's side of one job's network. The sandbox's namespace holds only a loopback and one listening
 * socket. While no egress is open on that socket, as between a session's blocks, nobody answers it.
 */
#pragma once

#include "executor/backends/backend.h"

struct egress;

/*
 * Serves the sandbox's `proxy_port` by the rules that the profile of that name, or its installer, has at the
 * first connection; if it is gone by then, everything is refused. If the proxy fails, the sandbox's listener
 * hears of it. The sandbox must outlive the egress.
 */
struct egress *egress_open(struct event_base *loop, struct launcher_client *launcher, struct sandbox *sandbox,
                           const char *profile, bool installer);
/* Cuts every connection. Then adds to the result's `egress`, unless that is NULL, and the sandbox's denials.
 * Returns the proxy's CPU time in microseconds.
 */
int64_t egress_close(struct egress *egress, struct result *result);
