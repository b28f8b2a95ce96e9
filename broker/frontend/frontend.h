/*
 * The broker's state, shared by its parts. From the top down:
 *
 *   role.c             start, reload, drain and confinement
 *   relay.c            requests to the scheduler, and its answers back
 *   arrival.c          decodes a client's message
 *   tenant_listener.c  each tenant's three sockets and its keys
 */
#pragma once

#include "broker/frontend/arrival.h"
#include "broker/frontend/backlog.h"
#include "config/settings.h"
#include "protocol/broker_messages.h"
#include "protocol/request_decoder.h"
#include "protocol/role.h"

struct tenant_socket {
    struct tenant_listener *listener;
    struct port *port;       /* NULL when it has no endpoints */
    struct window unsettled; /* read from it, and not credited by the scheduler yet */
    struct arrival *arrival; /* being decoded, or waiting for a scheduler; nothing is read meanwhile */
};

struct tenant_listener {
    LIST_ENTRY(tenant_listener) next;
    struct frontend *frontend;
    char *name;
    const struct tenant_settings *settings; /* NULL once the tenant is removed */
    struct tenant_socket sockets[SOCKET_KIND_COUNT];
    size_t number;
    int64_t last_push_us;
    struct backlog backlog; /* of its results socket */
    bool consumer_ready;    /* these two as the scheduler last heard */
    bool congested;
};

struct frontend {
    struct role *role;
    struct settings *settings;
    struct request_limits limits;
    struct listeners *listeners;
    LIST_HEAD(, tenant_listener) tenants;
    /* For each message of a client that may be heard. */
    void (*on_request)(struct tenant_socket *socket, struct arrival *arrival);

    struct link *scheduler; /* NULL while it is down */
    int64_t last_ref;
    struct table pending_by_ref;
    TAILQ_HEAD(, pending) pending;

    struct timer *parting_timer; /* set once the scheduler has said `stop_pushes` */
    int64_t parting_since_us;
    struct timer *drain_timer; /* set once draining */
    int64_t drain_until_us;
};

/* relay.c */

void relay_attach(struct frontend *frontend, int fd);
/* Refuses it, or passes it on. */
void relay_request(struct tenant_socket *socket, struct arrival *arrival);
/* Drops the link, and answers every open request as well as that can be done without a scheduler. */
void relay_abandon(struct frontend *frontend);

/* tenant_listener.c */

/* Brings sockets and keys in line with `settings`. Fails, changing nothing, if an endpoint cannot be had. */
int tenant_listeners_configure(struct frontend *frontend, struct settings *settings, struct error *err);
void tenant_listeners_delete(struct frontend *frontend, int linger_ms);
/* NULL for a tenant that was never known. One that is removed stays, since it may come back. */
struct tenant_listener *tenant_listener_find(const struct frontend *frontend, const char *name);
bool tenant_listener_lists_key(const struct tenant_listener *listener, const char *key);
/*
 * The parts of `message`, to a client of the jobs socket or, with an empty envelope, to the results socket.
 * With `droppable`, gives up if the client is far behind, and then returns false.
 */
bool tenant_listener_send(struct tenant_listener *listener, const struct envelope *to,
                          struct message *message, bool droppable);
/* Hands a stored result to a consumer now, or returns false. */
bool tenant_listener_deliver(struct tenant_listener *listener, struct message *message);
/* Forgets what the last scheduler knew and owed. */
void tenant_listener_restart(struct tenant_listener *listener);
/* As port_part, for its push socket. True once all that was pushed has been read. */
bool tenant_listener_stop_pushes(struct tenant_listener *listener, bool overdue);
/* Whether anything waits that a client could still read. */
bool tenant_listener_owes_replies(const struct tenant_listener *listener);
