/*
 * The broker's state, shared by its three parts:
 *   role.c     start, reload, drain and confinement
 *   entrance.c each tenant's three sockets and its keys
 *   relay.c    requests to the scheduler, and its answers back
 */
#pragma once

#include <sys/queue.h>

#include "broker/frontend/backlog.h"
#include "broker/port.h"
#include "broker/zap.h"
#include "protocol/channel.h"
#include "protocol/request_decoder.h"
#include "protocol/role.h"

enum door_kind {
    DOOR_JOBS,    /* ROUTER */
    DOOR_PUSH,    /* PULL */
    DOOR_RESULTS, /* PUSH */
    DOOR_COUNT
};

struct door {
    struct entrance *entrance;
    struct port *port;       /* NULL when it has no endpoints */
    struct window unsettled; /* read from it, and not credited by the scheduler yet */
    struct backlog backlog;
    int64_t retry_us; /* the pause before the backlog is tried again */
};

/* One tenant's way in. */
struct entrance {
    LIST_ENTRY(entrance) next;
    struct front *front;
    char *name;
    json_t *settings; /* NULL once the tenant is removed */
    struct door doors[DOOR_COUNT];
    bool consumer_ready; /* as the scheduler last heard */
};

struct front {
    struct role *role;
    json_t *settings;
    struct request_limits limits;
    void *zmq;
    struct zap *zap;
    struct listeners *listeners;
    LIST_HEAD(, entrance) entrances;

    struct link *scheduler; /* NULL while it is down */
    int64_t last_ref;
    struct table pending_by_ref;
    TAILQ_HEAD(, pending) pending;

    struct event *drain_timer; /* set once draining */
    int64_t drain_until_us;
};

/* entrance.c */
/* Brings sockets and keys in line with `settings`. Fails, changing nothing, if an endpoint cannot be had. */
int entrances_configure(struct front *front, json_t *settings, struct error *err);
void entrances_delete(struct front *front, int linger_ms);
/* NULL for a tenant that is unknown or removed. */
struct entrance *entrance_find(const struct front *front, const char *name);
bool entrance_lists_key(const struct entrance *entrance, const char *key);
/* To a client of the jobs socket or, with an empty envelope, to the results socket. As backlog_send. */
bool entrance_send(struct entrance *entrance, const struct envelope *to, const struct bytes *body,
                   size_t count, bool droppable);
/* Hands a stored result to a consumer now, or returns false. */
bool entrance_deliver(struct entrance *entrance, const struct bytes *body, size_t count);
/* Forgets what the last scheduler knew and owed. */
void entrance_restart(struct entrance *entrance);

/* relay.c */
void relay_attach(struct front *front, int fd);
/* Decodes one client message, and refuses it or passes it on. */
void relay_request(struct door *door, const struct envelope *from, enum sender sender,
                   const struct bytes *frames, size_t count);
/* Drops the link, and answers every open request as well as that can be done without a scheduler. */
void relay_abandon(struct front *front);
