/*
 * The executor's side of one job's network. The sandbox's namespace holds only a loopback and one listening
 * socket. While no egress is open on that socket, as between a session's blocks, nobody answers it.
 */
#pragma once

#include "executor/backends/backend.h"

struct egress;

/* Whether the profile's `network`, if it has one, can be given. */
int egress_check_profile(const struct profile *profile, struct error *err);

/*
 * Serves the sandbox's `proxy_port` by the rules of `network`; with NULL, everything is refused. If the proxy
 * fails, the sandbox's listener hears of it. Both must outlive the egress.
 */
struct egress *egress_open(struct event_base *loop, struct sandbox *sandbox,
                           const struct network_settings *network);
/* Cuts every connection. Then adds to the result's `egress`, unless that is NULL, and the sandbox's denials.
 * Returns the proxy's CPU time in microseconds.
 */
int64_t egress_close(struct egress *egress, struct result *result);
