#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "broker/frontend/frontend.h"

enum {
    /* Well past the limits, so that an oversize request is answered. A larger one ends the connection. */
    OVERSIZE_ALLOWANCE = 192 * MIB,
    /* A consumer sends nothing but heartbeats after its handshake. */
    CONSUMER_INPUT_SIZE = MIB,
    /* Parts of queue.mib: what a socket may have read, and what a client may lag by and still get output. */
    INPUT_SHARE = 4,
    STREAM_SHARE = 16,
    /* Results wait in the log, so few need wait here. */
    CONSUMER_SHARE = 8,
    MAX_ENVELOPE_FRAMES = 3,
    MAX_REQUEST_NUMBER_SIZE = 255,
    READS_PER_TURN = 16
};

static void on_requests(void *context);
static void on_consumers(void *context);

static const struct socket_type {
    int socket_type;
    void (*on_wake)(void *context);
} socket_types[SOCKET_KIND_COUNT] = {
    [SOCKET_JOBS] = {ZMQ_ROUTER, on_requests},
    [SOCKET_PUSH] = {ZMQ_PULL, on_requests},
    [SOCKET_RESULTS] = {ZMQ_PUSH, on_consumers},
};

static bool is_encrypted(const struct tenant_settings *tenant)
{
    return tenant && tenant->client_keys.count > 0;
}

bool tenant_listener_lists_key(const struct tenant_listener *listener, const char *key)
{
    return listener->settings && texts_contain(listener->settings->client_keys, key);
}

/* Asked for each message in and out, which is what revokes a key on a live connection. */
static bool admits(const void *context, const char *key)
{
    const struct tenant_listener *listener = context;

    return listener->settings &&
           (!is_encrypted(listener->settings) || tenant_listener_lists_key(listener, key));
}

static size_t envelope_length(const struct tenant_socket *socket, const struct frames *message,
                              enum sender sender)
{
    size_t length = socket == &socket->listener->sockets[SOCKET_JOBS] ? 1 : 0;

    /* With ZMQ_REQ_CORRELATE, a request number comes before the delimiter. */
    if (sender == SENDER_REQ && message->count > length + 1 && message->items[length].length > 0 &&
        message->items[length].length <= MAX_REQUEST_NUMBER_SIZE)
        length++;
    return length + (message->count > length && message->items[length].length == 0);
}

/* NULL if there is none, or its sender may not be heard. */
static struct arrival *read_request(struct tenant_socket *socket)
{
    struct tenant_listener *listener = socket->listener;
    struct arrival *arrival = xcalloc(1, sizeof(*arrival));
    struct frames *message = &arrival->frames;
    /* One frame more than can be valid, so that a longer message is still refused. */
    bool received = port_receive(socket->port, MAX_ENVELOPE_FRAMES + 1 + MAX_FILES + 1, message,
                                 &arrival->from.connection);
    const char *key = received && is_encrypted(listener->settings) ? frames_property(message, "User-Id") : "";

    if (!received || !admits(listener, key)) {
        arrival_delete(arrival);
        return NULL;
    }
    if (socket == &listener->sockets[SOCKET_PUSH])
        arrival->sender = SENDER_PUSH;
    else
        arrival->sender =
            strcmp(frames_property(message, "Socket-Type"), "REQ") == 0 ? SENDER_REQ : SENDER_DEALER;
    arrival->body_start = envelope_length(socket, message, arrival->sender);
    arrival->limits = listener->frontend->limits;
    snprintf(arrival->key, sizeof(arrival->key), "%s", key);
    arrival->from.key = arrival->key;
    arrival->from.frames = message->items;
    arrival->from.count = arrival->sender == SENDER_PUSH ? 0 : arrival->body_start;
    arrival_decode(arrival, role_loop(listener->frontend->role), socket->port);
    return arrival;
}

static bool may_pass_on(const struct tenant_socket *socket)
{
    const struct frontend *frontend = socket->listener->frontend;

    if (!frontend->scheduler)
        return frontend->drain_timer != NULL;
    return socket->unsettled.count < WINDOW_REQUESTS && socket->unsettled.size < WINDOW_SIZE;
}

static void tell_scheduler(struct tenant_listener *listener, json_t *header)
{
    link_send_in_lane(listener->frontend->scheduler, listener->name, header, NULL, 0, NULL);
}

static void set_congested(struct tenant_listener *listener, bool congested)
{
    if (congested != listener->congested)
        tell_scheduler(listener, HEADER(congestion_message, listener->name, congested));
    listener->congested = congested;
}

static void set_consumer_ready(struct tenant_listener *listener, bool ready)
{
    if (ready != listener->consumer_ready)
        tell_scheduler(listener, HEADER(consumer_message, listener->name, ready));
    listener->consumer_ready = ready;
}

static void on_requests(void *context)
{
    struct tenant_socket *socket = context;
    struct tenant_listener *listener = socket->listener;

    if (socket == &listener->sockets[SOCKET_JOBS])
        set_congested(listener, connections_are_congested(port_connections(socket->port)));
    for (int reads = 0; (port_has_message(socket->port) || socket->arrival) && may_pass_on(socket); reads++) {
        if (reads == READS_PER_TURN) {
            port_wake(socket->port, 0);
            break;
        }
        if (!socket->arrival && !(socket->arrival = read_request(socket)))
            continue;
        if (!socket->arrival->decoded)
            break;
        if (admits(listener, socket->arrival->key))
            listener->frontend->on_request(socket, socket->arrival);
        arrival_delete(socket->arrival);
        socket->arrival = NULL;
    }
}

static bool has_room_for_result(struct port *port)
{
    return port && socket_events(port_socket(port)) & ZMQ_POLLOUT &&
           !connections_are_congested(port_connections(port));
}

static void on_consumers(void *context)
{
    struct tenant_socket *socket = context;

    connections_on_poll(port_connections(socket->port), false);
    while (has_room_for_result(socket->port) && backlog_send(&socket->listener->backlog, socket->port))
        continue;
    set_consumer_ready(socket->listener, has_room_for_result(socket->port));
}

bool tenant_listener_send(struct tenant_listener *listener, const struct envelope *to,
                          struct message *message, bool droppable)
{
    struct port *port = listener->sockets[to->count ? SOCKET_JOBS : SOCKET_RESULTS].port;

    if (!port)
        return false;
    if (to->count == 0) {
        backlog_add(&listener->backlog, message);
        port_wake(port, 0);
        return true;
    }

    const struct connection_set *connections = port_connections(port);
    if (droppable && connections_count_unread(connections, to->connection) >
                         connections->limits.output_size / STREAM_SHARE)
        return false;
    return admits(listener, to->key) &&
           port_send(port, to, message->parts, message->part_count, message) == 0;
}

bool tenant_listener_deliver(struct tenant_listener *listener, struct message *message)
{
    struct port *port = listener->sockets[SOCKET_RESULTS].port;
    bool sent = has_room_for_result(port) &&
                port_send(port, &(struct envelope){0}, message->parts, message->part_count, message) == 0;

    if (!sent)
        set_consumer_ready(listener, false);
    port_wake(port, 0);
    return sent;
}

void tenant_listener_restart(struct tenant_listener *listener)
{
    listener->consumer_ready = listener->congested = false;
    for (size_t kind = 0; kind < SOCKET_KIND_COUNT; kind++) {
        listener->sockets[kind].unsettled = (struct window){0};
        port_wake(listener->sockets[kind].port, 0);
    }
}

bool tenant_listener_stop_pushes(struct tenant_listener *listener, bool overdue)
{
    struct tenant_socket *socket = &listener->sockets[SOCKET_PUSH];

    if (!socket->port)
        return true;
    port_part(socket->port, overdue);
    return port_connections(socket->port)->count == 0 && !socket->arrival && !port_has_message(socket->port);
}

bool tenant_listener_owes_replies(const struct tenant_listener *listener)
{
    for (size_t kind = 0; kind < SOCKET_KIND_COUNT; kind++) {
        const struct tenant_socket *socket = &listener->sockets[kind];

        if (socket->arrival || (socket->port && port_connections(socket->port)->output_size > 0))
            return true;
    }
    return listener->backlog.size > 0 && listener->consumer_ready;
}

struct tenant_listener *tenant_listener_find(const struct frontend *frontend, const char *name)
{
    struct tenant_listener *listener;

    LIST_FOREACH (listener, &frontend->tenants, next)
        if (strcmp(listener->name, name) == 0)
            break;
    return listener;
}

static void add_listener(struct frontend *frontend, const char *name)
{
    struct tenant_listener *listener = xmalloc(sizeof(*listener));
    const struct tenant_listener *latest = LIST_FIRST(&frontend->tenants);

    *listener = (struct tenant_listener){
        .frontend = frontend, .name = xstrdup(name), .number = latest ? latest->number + 1 : 0};
    backlog_init(&listener->backlog);
    for (size_t kind = 0; kind < SOCKET_KIND_COUNT; kind++)
        listener->sockets[kind].listener = listener;
    LIST_INSERT_HEAD(&frontend->tenants, listener, next);
}

static bool loses_a_key(const struct tenant_settings *before, const struct tenant_settings *after)
{
    FOR_EACH (key, before->client_keys)
        if (!texts_contain(after->client_keys, *key))
            return true;
    return false;
}

/* A PUSH socket cannot choose among its peers, so the only way to shut one out is to drop them all. */
static bool must_replace(const struct tenant_listener *listener, size_t kind, const struct settings *settings,
                         const struct tenant_settings *tenant)
{
    const struct tenant_settings *old = listener->settings;

    if (!old || !tenant)
        return true;
    return !texts_equal(old->endpoints[kind], tenant->endpoints[kind]) ||
           is_encrypted(old) != is_encrypted(tenant) ||
           (is_encrypted(old) &&
            strcmp(listener->frontend->settings->curve.secret, settings->curve.secret) != 0) ||
           (kind == SOCKET_RESULTS && loses_a_key(old, tenant));
}

static void close_socket(struct tenant_socket *socket, int linger_ms)
{
    arrival_delete(socket->arrival);
    port_delete(socket->port, linger_ms);
    socket->arrival = NULL;
    socket->port = NULL;
}

static void close_changed_sockets(struct tenant_listener *listener, const struct settings *settings)
{
    const struct tenant_settings *tenant = MAP_FIND(settings->tenants, listener->name);
    struct tenant_socket *jobs = &listener->sockets[SOCKET_JOBS];
    bool loses_key = listener->settings && tenant && loses_a_key(listener->settings, tenant);

    for (size_t kind = 0; kind < SOCKET_KIND_COUNT; kind++)
        if (must_replace(listener, kind, settings, tenant))
            close_socket(&listener->sockets[kind], 0);
    listener->settings = tenant;
    if (!listener->sockets[SOCKET_RESULTS].port)
        set_consumer_ready(listener, false);
    /* With them goes what they have not read yet. */
    if (jobs->port && loses_key)
        connections_cut(port_connections(jobs->port), admits, listener);
    if (!jobs->port)
        set_congested(listener, false);
}

static struct connection_limits limits_of(const struct frontend *frontend, size_t kind)
{
    const struct queue_settings *queue = &frontend->settings->queue;
    size_t size = (size_t)queue->mib * MIB;

    if (kind == SOCKET_RESULTS)
        return (struct connection_limits){(size_t)queue->connections, CONSUMER_INPUT_SIZE, size / INPUT_SHARE,
                                          size / CONSUMER_SHARE, .keeps_output = true};
    return (struct connection_limits){(size_t)queue->connections,
                                      frontend->limits.code_size + frontend->limits.files_size +
                                          OVERSIZE_ALLOWANCE,
                                      size / INPUT_SHARE, .output_size = size};
}

static int open_sockets(struct tenant_listener *listener, struct error *err)
{
    struct frontend *frontend = listener->frontend;

    for (size_t kind = 0; listener->settings && kind < SOCKET_KIND_COUNT; kind++) {
        struct tenant_socket *socket = &listener->sockets[kind];
        struct port_options options = {
            .type = socket_types[kind].socket_type,
            .endpoints = listener->settings->endpoints[kind],
            .domain = listener->name,
            .secret_key = is_encrypted(listener->settings) ? frontend->settings->curve.secret : NULL,
            .thread = listener->number,
            .hands_over_routes = true,
            .limits = limits_of(frontend, kind),
            .on_wake = socket_types[kind].on_wake,
            .context = socket,
        };

        if (socket->port)
            port_connections(socket->port)->limits = options.limits;
        else if (options.endpoints.count > 0 &&
                 !(socket->port = port_new(frontend->listeners, &options, err)))
            return -1;
    }
    return 0;
}

static int listen_everywhere(struct frontend *frontend, const struct settings *settings, struct error *err)
{
    FOR_EACH (tenant, settings->tenants) {
        if (is_encrypted(tenant) && strlen(settings->curve.secret) != CURVE_KEY_SIZE - 1)
            return error_set(err, "tenant %s has client_keys, but there is no server key", tenant->name);
        for (size_t kind = 0; kind < SOCKET_KIND_COUNT; kind++)
            if (listeners_open(frontend->listeners, tenant->endpoints[kind], is_encrypted(tenant), err) < 0)
                return error_prefix(err, "tenant %s", tenant->name);
        if (!tenant_listener_find(frontend, tenant->name))
            add_listener(frontend, tenant->name);
    }
    return 0;
}

int tenant_listeners_configure(struct frontend *frontend, struct settings *settings, struct error *err)
{
    struct tenant_listener *listener;

    if (listen_everywhere(frontend, settings, err) < 0) {
        listeners_prune(frontend->listeners);
        return -1;
    }
    LIST_FOREACH (listener, &frontend->tenants, next)
        close_changed_sockets(listener, settings);
    settings_release(&frontend->settings);
    frontend->settings = settings_hold(settings);
    LIST_FOREACH (listener, &frontend->tenants, next) {
        /* The old sockets are gone, so only a fresh start gives a known state. */
        if (open_sockets(listener, err) < 0) {
            role_fail(frontend->role, err);
            return -1;
        }
    }
    listeners_prune(frontend->listeners);
    return 0;
}

void tenant_listeners_delete(struct frontend *frontend, int linger_ms)
{
    for (struct tenant_listener *listener; (listener = LIST_FIRST(&frontend->tenants));) {
        LIST_REMOVE(listener, next);
        for (size_t kind = 0; kind < SOCKET_KIND_COUNT; kind++)
            close_socket(&listener->sockets[kind], linger_ms);
        backlog_release(&listener->backlog);
        free(listener->name);
        free(listener);
    }
}
