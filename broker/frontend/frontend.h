/*
 * The broker's state, shared by its three parts. From the top down:
 *
 *   role.c             start, reload, drain and confinement
 *   relay.c            requests to the scheduler, and its answers back
 *   tenant_listener.c  each tenant's three sockets and its keys
 */
#pragma once

#include "broker/frontend/backlog.h"
#include "broker/port.h"
#include "config/settings.h"
#include "protocol/broker_messages.h"
#include "protocol/request_decoder.h"
#include "protocol/role.h"

struct tenant_socket {
    struct tenant_listener *listener;
    struct port *port;       /* NULL when it has no endpoints */
    struct window unsettled; /* read from it, and not credited by the scheduler yet */
    struct backlog backlog;
    int64_t retry_us; /* the pause before the backlog is tried again */
};

struct tenant_listener {
    LIST_ENTRY(tenant_listener) next;
    struct frontend *frontend;
    char *name;
    const struct tenant_settings *settings; /* NULL once the tenant is removed */
    struct tenant_socket sockets[SOCKET_KIND_COUNT];
    bool consumer_ready; /* as the scheduler last heard */
};

struct frontend {
    struct role *role;
    struct settings *settings;
    struct request_limits limits;
    struct listeners *listeners;
    LIST_HEAD(, tenant_listener) tenants;
    /* For each message of a client that may be heard. */
    void (*on_request)(struct tenant_socket *socket, const struct envelope *from, enum sender sender,
                       const struct bytes *frames, size_t count);

    struct link *scheduler; /* NULL while it is down */
    int64_t last_ref;
    struct table pending_by_ref;
    TAILQ_HEAD(, pending) pending;

    struct timer *drain_timer; /* set once draining */
    int64_t drain_until_us;
};

/* relay.c */

void relay_attach(struct frontend *frontend, int fd);
/* Decodes one client message, and refuses it or passes it on. */
void relay_request(struct tenant_socket *socket, const struct envelope *from, enum sender sender,
                   const struct bytes *frames, size_t count);
/* Drops the link, and answers every open request as well as that can be done without a scheduler. */
void relay_abandon(struct frontend *frontend);

/* tenant_listener.c */

/* Brings sockets and keys in line with `settings`. Fails, changing nothing, if an endpoint cannot be had. */
int tenant_listeners_configure(struct frontend *frontend, struct settings *settings, struct error *err);
void tenant_listeners_delete(struct frontend *frontend, int linger_ms);
/* NULL for a tenant that was never known. One that is removed stays, since it may come back. */
struct tenant_listener *tenant_listener_find(const struct frontend *frontend, const char *name);
bool tenant_listener_lists_key(const struct tenant_listener *listener, const char *key);
/* To a client of the jobs socket or, with an empty envelope, to the results socket. As backlog_send. */
bool tenant_listener_send(struct tenant_listener *listener, const struct envelope *to,
                          const struct bytes *body, size_t count, bool droppable);
/* Hands a stored result to a consumer now, or returns false. */
bool tenant_listener_deliver(struct tenant_listener *listener, const struct bytes *body, size_t count);
/* Forgets what the last scheduler knew and owed. */
void tenant_listener_restart(struct tenant_listener *listener);
