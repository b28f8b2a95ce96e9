/*
 * The life of a role process. `lockgate serve` starts it with a control socket as descriptor ROLE_CONTROL_FD,
 * and is trusted. It starts with `serve`'s privileges, and gives them up in `start`, before any peer is
 * attached.
 *
 *   From `serve`           Answer
 *   configure, first       ready; or failed, and the role exits
 *   configure, on SIGHUP   reloaded, or reload_failed
 *   attach, listener       none
 *   ping                   pong; a role that stays silent is killed and replaced
 *   drain                  none; the role finishes and exits
 */
#pragma once

#include "protocol/link.h"

enum {
    ROLE_CONTROL_FD = 3
};

struct configure_message {
    json_t *settings; /* the role's share, for settings_read */
};
extern const struct message_type configure_message;

/* With one descriptor. */
struct attach_message {
    const char *peer;
};
extern const struct message_type attach_message;

/* With the listening socket of an ipc endpoint. These come just before a `configure`, and last until its end.
 */
struct listener_message {
    const char *endpoint;
};
extern const struct message_type listener_message;

struct failed_message {
    const char *message;
};
extern const struct message_type failed_message, reload_failed_message;

struct role;

struct role_type {
    const char *name;
    /* For a role that `serve` does not control: `start` comes before any message, with NULL settings. */
    bool starts_at_once;
    /*
     * Opens what the role needs, confines the process, and returns the context for the other calls; NULL on
     * failure. `settings` is borrowed. Call role_ready, now or later, once work can be done.
     */
    void *(*start)(struct role *role, json_t *settings, struct error *err);
    /* New settings. On failure the old ones stay. */
    int (*reload)(void *context, json_t *settings, struct error *err);
    /* A socket to the role `peer`, to keep. It replaces any earlier one: that peer, or this role, is new. */
    void (*attach)(void *context, const char *peer, int fd);
    /* Optional. Finish the work in hand, then call role_exit. Without it the role exits at once. */
    void (*drain)(void *context);
    /* The loop has ended: release everything. */
    void (*stop)(void *context);
};

/* Runs the role until it exits or `serve` goes away. Returns the process's exit code. */
int role_main(const struct role_type *type);

struct event_base *role_loop(const struct role *role);
/* During `start` or `reload`: the socket that `serve` has bound, for the caller to own; or -1. */
int role_take_listener(struct role *role, const char *endpoint);
void role_ready(struct role *role);
void role_exit(struct role *role);
/* Tells `serve` why, and exits with a failure. */
void role_fail(struct role *role, const struct error *why);
