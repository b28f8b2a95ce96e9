/*
 * The executor's side of a job's or a workspace's network. The sandbox's namespace holds only a loopback and
 * one listening socket, which the executor holds, or else the relay (tunnel.h). While no egress is open on
 * that socket, as between a session's blocks, nobody answers it.
 */
#pragma once

#include "executor/backends/backend.h"

struct egress;

/* Whether the sandbox has that socket. */
bool egress_is_possible(const struct sandbox *sandbox);
/*
 * Serves the sandbox's socket by the rules that the profile of that name, or its installer, has at the
 * first connection; if it is gone by then, everything is refused. If the proxy fails, the sandbox's listener
 * hears of it. The sandbox must outlive the egress.
 */
struct egress *egress_open(struct event_base *loop, struct launcher_client *launcher, struct sandbox *sandbox,
                           const char *profile, bool installer);
/* Instead: closes that socket, so that nothing can ever serve it. Accepts a sandbox that has none. */
void egress_forbid(struct sandbox *sandbox);
/*
 * For an egress that outlasts a job. Adds what has happened since the last call to the result's `egress` and
 * the sandbox's denials, and renews the limits that hold for one block. Connections stay open. Returns the
 * proxy's CPU time since the last call, in microseconds. These three accept NULL.
 */
int64_t egress_take(struct egress *egress, struct result *result);
/* Whether egress_take would add an attempt. */
bool egress_has_news(const struct egress *egress);
/* Cuts every connection. Then adds to the result's `egress`, unless that is NULL, and the sandbox's denials.
 * Returns the proxy's CPU time that egress_take has not returned.
 */
int64_t egress_close(struct egress *egress, struct result *result);

/*
 * Call it once `launcher` has new settings. A workspace loses its connections if its `network` has changed,
 * or the upstream proxy.
 */
void egress_follow_reload(struct launcher_client *launcher);
