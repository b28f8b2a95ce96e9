#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "broker/frontend/frontend.h"
#include "common/clock.h"
#include "common/log.h"
#include "protocol/request.h"

enum {
    /* Well past the limits, so that an oversize request is answered. A larger frame ends the connection. */
    OVERSIZE_ALLOWANCE = 192 * MIB,
    /* A consumer sends nothing after its handshake. */
    CONSUMER_FRAME_SIZE = 4 * KIB,
    MAX_ENVELOPE_FRAMES = 3,
    READS_PER_TURN = 16,
    FIRST_RETRY_US = 2 * US_PER_MS,
    LAST_RETRY_US = US_PER_SECOND
};

static void on_requests(void *context);
static void on_consumers(void *context);

static const struct door_type {
    const char *setting;
    int socket_type;
    size_t backlog_cap;
    void (*on_wake)(void *context);
} door_types[DOOR_COUNT] = {
    [DOOR_JOBS] = {"jobs", ZMQ_ROUTER, 512 * MIB, on_requests},
    [DOOR_PUSH] = {"push", ZMQ_PULL, 0, on_requests},
    [DOOR_RESULTS] = {"results", ZMQ_PUSH, 128 * MIB, on_consumers},
};

static const json_t *client_keys(const json_t *tenant)
{
    return json_object_get(tenant, "client_keys");
}

static bool is_encrypted(const json_t *tenant)
{
    return json_array_size(client_keys(tenant)) > 0;
}

static bool lists_key(const json_t *tenant, const char *key)
{
    return json_has_string(client_keys(tenant), key);
}

bool entrance_lists_key(const struct entrance *entrance, const char *key)
{
    return lists_key(entrance->settings, key);
}

/* Asked for each message in and out, which is what revokes a key on a live connection. */
static bool admits(const void *context, const char *key)
{
    const struct entrance *entrance = context;

    return entrance->settings && (!is_encrypted(entrance->settings) || entrance_lists_key(entrance, key));
}

static size_t envelope_length(const struct door *door, const struct frames *message, enum sender sender)
{
    size_t length = door == &door->entrance->doors[DOOR_JOBS] ? 1 : 0;

    /* With ZMQ_REQ_CORRELATE, a request number comes before the delimiter. */
    if (sender == SENDER_REQ && message->count > length + 1 && message->items[length].length > 0)
        length++;
    return length + (message->count > length && message->items[length].length == 0);
}

static void read_request(struct door *door)
{
    AUTO_FRAMES struct frames message = {0};

    /* One frame more than can be valid, so that a longer message is still refused. */
    if (!frames_receive(port_socket(door->port), MAX_ENVELOPE_FRAMES + 1 + MAX_FILES + 1, &message))
        return;

    const char *key = is_encrypted(door->entrance->settings) ? frames_property(&message, "User-Id") : "";
    if (!admits(door->entrance, key))
        return;

    enum sender sender = SENDER_DEALER;
    if (door == &door->entrance->doors[DOOR_PUSH])
        sender = SENDER_PUSH;
    else if (strcmp(frames_property(&message, "Socket-Type"), "REQ") == 0)
        sender = SENDER_REQ;

    size_t skipped = envelope_length(door, &message, sender);
    struct envelope from = {message.items, sender == SENDER_PUSH ? 0 : skipped, key};
    relay_request(door, &from, sender, message.items + skipped, message.count - skipped);
}

static bool may_read(const struct door *door)
{
    const struct front *front = door->entrance->front;

    if (!front->scheduler)
        return front->drain_timer != NULL;
    return door->unsettled.count < WINDOW_REQUESTS && door->unsettled.size < WINDOW_SIZE;
}

/* ZeroMQ does not say which client has room again, and one send can swallow the signal for another. */
static void flush(struct door *door)
{
    if (door->backlog.size == 0)
        return;
    if (backlog_flush(&door->backlog, port_socket(door->port)))
        door->retry_us = FIRST_RETRY_US;
    else
        door->retry_us = MIN(MAX(2 * door->retry_us, FIRST_RETRY_US), LAST_RETRY_US);
    if (door->backlog.size > 0)
        port_wake(door->port, door->retry_us);
}

static void on_requests(void *context)
{
    struct door *door = context;

    flush(door);
    for (int reads = 0; socket_events(port_socket(door->port)) & ZMQ_POLLIN && may_read(door); reads++) {
        if (reads == READS_PER_TURN) {
            port_wake(door->port, 0);
            break;
        }
        read_request(door);
    }
}

static void tell_scheduler(struct entrance *entrance, bool ready)
{
    if (ready == entrance->consumer_ready)
        return;
    entrance->consumer_ready = ready;
    link_send(entrance->front->scheduler,
              json_pack("{ss ss sb}", "type", "consumer", "tenant", entrance->name, "ready", ready), NULL, 0);
}

static void on_consumers(void *context)
{
    struct door *door = context;
    void *socket = port_socket(door->port);
    bool writable = socket_events(socket) & ZMQ_POLLOUT;

    while (writable && door->backlog.size > 0) {
        backlog_flush(&door->backlog, socket);
        writable = socket_events(socket) & ZMQ_POLLOUT;
    }
    tell_scheduler(door->entrance, writable);
}

bool entrance_send(struct entrance *entrance, const struct envelope *to, const struct bytes *body,
                   size_t count, bool droppable)
{
    struct door *door = &entrance->doors[to->count ? DOOR_JOBS : DOOR_RESULTS];

    if (!door->port || (to->count && !admits(entrance, to->key)))
        return false;
    port_wake(door->port, 0);
    return backlog_send(&door->backlog, port_socket(door->port), to, body, count, droppable);
}

bool entrance_deliver(struct entrance *entrance, const struct bytes *body, size_t count)
{
    struct port *port = entrance->doors[DOOR_RESULTS].port;
    bool sent = port && frames_send(port_socket(port), NULL, 0, body, count) == 0;

    if (!sent)
        tell_scheduler(entrance, false);
    port_wake(port, 0);
    return sent;
}

void entrance_restart(struct entrance *entrance)
{
    entrance->consumer_ready = false;
    for (size_t kind = 0; kind < DOOR_COUNT; kind++) {
        entrance->doors[kind].unsettled = (struct window){0};
        port_wake(entrance->doors[kind].port, 0);
    }
}

static struct entrance *find_any(const struct front *front, const char *name)
{
    struct entrance *entrance;

    LIST_FOREACH (entrance, &front->entrances, next)
        if (strcmp(entrance->name, name) == 0)
            break;
    return entrance;
}

struct entrance *entrance_find(const struct front *front, const char *name)
{
    struct entrance *entrance = find_any(front, name);

    return entrance && entrance->settings ? entrance : NULL;
}

static void add_entrance(struct front *front, const char *name)
{
    struct entrance *entrance = xmalloc(sizeof(*entrance));

    *entrance = (struct entrance){.front = front, .name = xstrdup(name)};
    for (size_t kind = 0; kind < DOOR_COUNT; kind++)
        entrance->doors[kind] =
            (struct door){.entrance = entrance, .backlog.cap = door_types[kind].backlog_cap};
    LIST_INSERT_HEAD(&front->entrances, entrance, next);
}

static const char *secret_key(const json_t *settings)
{
    return json_get_string(json_object_get(settings, "curve"), "secret");
}

static bool loses_a_key(const json_t *before, const json_t *after)
{
    for (size_t i = 0; i < json_array_size(client_keys(before)); i++)
        if (!lists_key(after, json_string_value(json_array_get(client_keys(before), i))))
            return true;
    return false;
}

/* A PUSH socket cannot choose among its peers, so the only way to shut one out is to drop them all. */
static bool must_replace(const struct entrance *entrance, size_t kind, const json_t *settings,
                         const json_t *tenant)
{
    const json_t *old = entrance->settings;
    const char *setting = door_types[kind].setting;

    return !json_equal(json_object_get(old, setting), json_object_get(tenant, setting)) ||
           is_encrypted(old) != is_encrypted(tenant) ||
           (is_encrypted(old) && strcmp(secret_key(entrance->front->settings), secret_key(settings)) != 0) ||
           (kind == DOOR_RESULTS && loses_a_key(old, tenant));
}

static void close_changed_doors(struct entrance *entrance, const json_t *settings)
{
    json_t *tenant = json_object_get(json_object_get(settings, "tenants"), entrance->name);

    for (size_t kind = 0; kind < DOOR_COUNT; kind++) {
        if (!must_replace(entrance, kind, settings, tenant))
            continue;
        port_delete(entrance->doors[kind].port, 0);
        entrance->doors[kind].port = NULL;
        if (kind == DOOR_RESULTS)
            tell_scheduler(entrance, false);
    }
    json_decref(entrance->settings);
    entrance->settings = json_incref(tenant);
    backlog_drop(&entrance->doors[DOOR_JOBS].backlog, entrance->doors[DOOR_JOBS].port ? admits : NULL,
                 entrance);
}

static int open_doors(struct entrance *entrance, const json_t *settings, struct error *err)
{
    struct front *front = entrance->front;
    size_t request_size = front->limits.code_size + front->limits.files_size + OVERSIZE_ALLOWANCE;

    for (size_t kind = 0; kind < DOOR_COUNT; kind++) {
        struct door *door = &entrance->doors[kind];
        struct port_options options = {
            .type = door_types[kind].socket_type,
            .endpoints = json_object_get(entrance->settings, door_types[kind].setting),
            .domain = entrance->name,
            .secret_key = is_encrypted(entrance->settings) ? secret_key(settings) : NULL,
            .max_frame_size = (int64_t)(kind == DOOR_RESULTS ? CONSUMER_FRAME_SIZE : request_size),
            .on_wake = door_types[kind].on_wake,
            .context = door,
        };

        if (door->port || json_array_size(options.endpoints) == 0)
            continue;
        door->port = port_new(role_loop(front->role), front->zmq, front->listeners, &options, err);
        if (!door->port)
            return -1;
    }
    return 0;
}

static int listen_everywhere(struct front *front, json_t *settings, struct error *err)
{
    const char *name;
    json_t *tenant;

    json_object_foreach (json_object_get(settings, "tenants"), name, tenant) {
        if (is_encrypted(tenant) && strlen(secret_key(settings)) != CURVE_KEY_SIZE - 1)
            return error_set(err, "tenant %s has client_keys, but there is no server key", name);
        for (size_t kind = 0; kind < DOOR_COUNT; kind++)
            if (listeners_open(front->listeners, json_object_get(tenant, door_types[kind].setting),
                               is_encrypted(tenant), err) < 0)
                return error_prefix(err, "tenant %s", name);
        if (!find_any(front, name))
            add_entrance(front, name);
    }
    return 0;
}

int entrances_configure(struct front *front, json_t *settings, struct error *err)
{
    struct entrance *entrance;

    if (listen_everywhere(front, settings, err) < 0) {
        listeners_prune(front->listeners);
        return -1;
    }
    LIST_FOREACH (entrance, &front->entrances, next)
        close_changed_doors(entrance, settings);
    LIST_FOREACH (entrance, &front->entrances, next) {
        /* The old sockets are gone, so only a fresh start gives a known state. */
        if (open_doors(entrance, settings, err) < 0) {
            role_fail(front->role, err);
            return -1;
        }
    }
    listeners_prune(front->listeners);
    return 0;
}

void entrances_delete(struct front *front, int linger_ms)
{
    for (struct entrance *entrance; (entrance = LIST_FIRST(&front->entrances));) {
        LIST_REMOVE(entrance, next);
        for (size_t kind = 0; kind < DOOR_COUNT; kind++) {
            backlog_drop(&entrance->doors[kind].backlog, NULL, NULL);
            port_delete(entrance->doors[kind].port, linger_ms);
        }
        json_decref(entrance->settings);
        free(entrance->name);
        free(entrance);
    }
}
