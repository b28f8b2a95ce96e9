#include "broker/frontend/backlog.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "broker/frames.h"
#include "common/log.h"

enum {
    DROPPABLE_SHARE = 4 /* what can be dropped gets a quarter of the room, so results still fit */
};

/* One allocation: this, the frames, then their bytes. */
struct waiting {
    STAILQ_ENTRY(waiting) next;
    size_t size;
    size_t count;
    struct bytes frames[];
};

struct backlog_client {
    LIST_ENTRY(backlog_client) next;
    STAILQ_HEAD(, waiting) messages;
    size_t size;
    char *key;
    char *route;
    size_t route_length;
};

static struct waiting *waiting_new(const struct envelope *to, const struct bytes *body, size_t body_count)
{
    size_t count = to->count + body_count;
    size_t size = sizeof(struct waiting) + count * sizeof(struct bytes);

    for (size_t i = 0; i < count; i++)
        size += (i < to->count ? to->frames[i] : body[i - to->count]).length;

    struct waiting *waiting = xmalloc(size);
    char *storage = (char *)&waiting->frames[count];

    *waiting = (struct waiting){.size = size, .count = count};
    for (size_t i = 0; i < count; i++) {
        struct bytes frame = i < to->count ? to->frames[i] : body[i - to->count];

        waiting->frames[i] = (struct bytes){memcpy(storage, frame.data, frame.length), frame.length};
        storage += frame.length;
    }
    return waiting;
}

static struct backlog_client *client_new(struct backlog *backlog, struct bytes route, const char *key)
{
    struct backlog_client *client = xmalloc(sizeof(*client));

    *client =
        (struct backlog_client){.key = xstrdup(key), .route = xmemdup(route), .route_length = route.length};
    STAILQ_INIT(&client->messages);
    LIST_INSERT_HEAD(&backlog->clients, client, next);
    table_put(&backlog->by_route, route, client);
    return client;
}

static void drop_first(struct backlog *backlog, struct backlog_client *client)
{
    struct waiting *first = STAILQ_FIRST(&client->messages);

    STAILQ_REMOVE_HEAD(&client->messages, next);
    client->size -= first->size;
    backlog->size -= first->size;
    free(first);
}

static void client_delete(struct backlog *backlog, struct backlog_client *client)
{
    while (!STAILQ_EMPTY(&client->messages))
        drop_first(backlog, client);
    table_remove(&backlog->by_route, (struct bytes){client->route, client->route_length});
    LIST_REMOVE(client, next);
    free(client->key);
    free(client->route);
    free(client);
}

static void evict_largest(struct backlog *backlog)
{
    struct backlog_client *largest = NULL;
    struct backlog_client *client;

    LIST_FOREACH (client, &backlog->clients, next)
        if (!largest || client->size > largest->size)
            largest = client;
    if (!largest)
        return;
    log_warning("dropped %zu bytes of replies that nobody read; results can still be fetched by id",
                largest->size);
    client_delete(backlog, largest);
}

bool backlog_send(struct backlog *backlog, void *socket, const struct envelope *to, const struct bytes *body,
                  size_t body_count, bool droppable)
{
    struct bytes route = to->count ? to->frames[0] : bytes_of("");
    struct backlog_client *client = table_get(&backlog->by_route, route);

    if (!client && frames_send(socket, to->frames, to->count, body, body_count) != EAGAIN)
        return true;
    if (droppable && client && client->size > backlog->cap / DROPPABLE_SHARE)
        return false;
    if (!client)
        client = client_new(backlog, route, to->key);

    struct waiting *waiting = waiting_new(to, body, body_count);
    STAILQ_INSERT_TAIL(&client->messages, waiting, next);
    client->size += waiting->size;
    backlog->size += waiting->size;
    while (backlog->size > backlog->cap)
        evict_largest(backlog);
    return true;
}

bool backlog_flush(struct backlog *backlog, void *socket)
{
    size_t before = backlog->size;

    for (struct backlog_client *client = LIST_FIRST(&backlog->clients), *following; client;
         client = following) {
        struct waiting *first;
        int failure = 0;

        following = LIST_NEXT(client, next);
        while (!failure && (first = STAILQ_FIRST(&client->messages))) {
            failure = frames_send(socket, NULL, 0, first->frames, first->count);
            if (!failure)
                drop_first(backlog, client);
        }
        if (failure != EAGAIN)
            client_delete(backlog, client);
    }
    return backlog->size < before;
}

void backlog_drop(struct backlog *backlog, bool (*keeps)(const void *context, const char *key),
                  const void *context)
{
    for (struct backlog_client *client = LIST_FIRST(&backlog->clients), *following; client;
         client = following) {
        following = LIST_NEXT(client, next);
        if (!keeps || !keeps(context, client->key))
            client_delete(backlog, client);
    }
}
