/*
 * Messages that one socket could not take yet, in a queue for each client, so that one who reads late still
 * gets everything and one who never reads holds up nobody.
 */
#pragma once

#include <sys/queue.h>

#include "common/table.h"

/* Start one as {.cap = N}. */
struct backlog {
    size_t cap; /* bytes; beyond it, the client with the most waiting loses all of it */
    size_t size;
    struct table by_route;
    LIST_HEAD(, backlog_client) clients;
};

/* Where a message goes. With no frames it goes to whoever is connected, as on a PUSH socket. */
struct envelope {
    const struct bytes *frames; /* the routing id comes first */
    size_t count;
    const char *key; /* the client's CURVE key, or "" */
};

/* Sends now or later. With `droppable`, gives up instead of queueing much, and then returns false. */
bool backlog_send(struct backlog *backlog, void *socket, const struct envelope *to, const struct bytes *body,
                  size_t body_count, bool droppable);
/* Sends what can be sent, and forgets clients that have left. True if anything moved. */
bool backlog_flush(struct backlog *backlog, void *socket);
/* Drops what waits for clients whose key `keeps` refuses; with NULL, everything. */
void backlog_drop(struct backlog *backlog, bool (*keeps)(const void *context, const char *key),
                  const void *context);
