#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "broker/frontend/frontend.h"
#include "common/clock.h"
#include "common/log.h"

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

static const struct socket_type {
    int socket_type;
    size_t backlog_cap;
    void (*on_wake)(void *context);
} socket_types[SOCKET_KIND_COUNT] = {
    [SOCKET_JOBS] = {ZMQ_ROUTER, 512 * MIB, on_requests},
    [SOCKET_PUSH] = {ZMQ_PULL, 0, on_requests},
    [SOCKET_RESULTS] = {ZMQ_PUSH, 128 * MIB, on_consumers},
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
    if (sender == SENDER_REQ && message->count > length + 1 && message->items[length].length > 0)
        length++;
    return length + (message->count > length && message->items[length].length == 0);
}

static void read_request(struct tenant_socket *socket)
{
    AUTO_FRAMES struct frames message = {0};

    /* One frame more than can be valid, so that a longer message is still refused. */
    if (!frames_receive(port_socket(socket->port), MAX_ENVELOPE_FRAMES + 1 + MAX_FILES + 1, &message))
        return;

    const char *key = is_encrypted(socket->listener->settings) ? frames_property(&message, "User-Id") : "";
    if (!admits(socket->listener, key))
        return;

    enum sender sender = SENDER_DEALER;
    if (socket == &socket->listener->sockets[SOCKET_PUSH])
        sender = SENDER_PUSH;
    else if (strcmp(frames_property(&message, "Socket-Type"), "REQ") == 0)
        sender = SENDER_REQ;

    size_t skipped = envelope_length(socket, &message, sender);
    struct envelope from = {message.items, sender == SENDER_PUSH ? 0 : skipped, key};
    socket->listener->frontend->on_request(socket, &from, sender, message.items + skipped,
                                           message.count - skipped);
}

static bool may_read(const struct tenant_socket *socket)
{
    const struct frontend *frontend = socket->listener->frontend;

    if (!frontend->scheduler)
        return frontend->drain_timer != NULL;
    return socket->unsettled.count < WINDOW_REQUESTS && socket->unsettled.size < WINDOW_SIZE;
}

/* ZeroMQ does not say which client has room again, and one send can swallow the signal for another. */
static void flush(struct tenant_socket *socket)
{
    if (socket->backlog.size == 0)
        return;
    if (backlog_flush(&socket->backlog, port_socket(socket->port)))
        socket->retry_us = FIRST_RETRY_US;
    else
        socket->retry_us = MIN(MAX(2 * socket->retry_us, FIRST_RETRY_US), LAST_RETRY_US);
    if (socket->backlog.size > 0)
        port_wake(socket->port, socket->retry_us);
}

static void on_requests(void *context)
{
    struct tenant_socket *socket = context;

    flush(socket);
    for (int reads = 0; socket_events(port_socket(socket->port)) & ZMQ_POLLIN && may_read(socket); reads++) {
        if (reads == READS_PER_TURN) {
            port_wake(socket->port, 0);
            break;
        }
        read_request(socket);
    }
}

static void tell_scheduler(struct tenant_listener *listener, bool ready)
{
    if (ready == listener->consumer_ready)
        return;
    listener->consumer_ready = ready;
    link_send(listener->frontend->scheduler, HEADER(consumer_message, listener->name, ready), NULL, 0);
}

static void on_consumers(void *context)
{
    struct tenant_socket *socket = context;
    void *handle = port_socket(socket->port);
    bool writable = socket_events(handle) & ZMQ_POLLOUT;

    while (writable && socket->backlog.size > 0) {
        backlog_flush(&socket->backlog, handle);
        writable = socket_events(handle) & ZMQ_POLLOUT;
    }
    tell_scheduler(socket->listener, writable);
}

bool tenant_listener_send(struct tenant_listener *listener, const struct envelope *to,
                          const struct bytes *body, size_t count, bool droppable)
{
    struct tenant_socket *socket = &listener->sockets[to->count ? SOCKET_JOBS : SOCKET_RESULTS];

    if (!socket->port || (to->count && !admits(listener, to->key)))
        return false;
    port_wake(socket->port, 0);
    return backlog_send(&socket->backlog, port_socket(socket->port), to, body, count, droppable);
}

bool tenant_listener_deliver(struct tenant_listener *listener, const struct bytes *body, size_t count)
{
    struct port *port = listener->sockets[SOCKET_RESULTS].port;
    bool sent = port && frames_send(port_socket(port), NULL, 0, body, count) == 0;

    if (!sent)
        tell_scheduler(listener, false);
    port_wake(port, 0);
    return sent;
}

void tenant_listener_restart(struct tenant_listener *listener)
{
    listener->consumer_ready = false;
    for (size_t kind = 0; kind < SOCKET_KIND_COUNT; kind++) {
        listener->sockets[kind].unsettled = (struct window){0};
        port_wake(listener->sockets[kind].port, 0);
    }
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

    *listener = (struct tenant_listener){.frontend = frontend, .name = xstrdup(name)};
    for (size_t kind = 0; kind < SOCKET_KIND_COUNT; kind++)
        listener->sockets[kind] =
            (struct tenant_socket){.listener = listener, .backlog.cap = socket_types[kind].backlog_cap};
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

static void close_changed_sockets(struct tenant_listener *listener, const struct settings *settings)
{
    const struct tenant_settings *tenant = MAP_FIND(settings->tenants, listener->name);
    struct tenant_socket *jobs = &listener->sockets[SOCKET_JOBS];

    for (size_t kind = 0; kind < SOCKET_KIND_COUNT; kind++) {
        if (!must_replace(listener, kind, settings, tenant))
            continue;
        port_delete(listener->sockets[kind].port, 0);
        listener->sockets[kind].port = NULL;
        if (kind == SOCKET_RESULTS)
            tell_scheduler(listener, false);
    }
    listener->settings = tenant;
    backlog_drop(&jobs->backlog, jobs->port ? admits : NULL, listener);
}

static int open_sockets(struct tenant_listener *listener, struct error *err)
{
    struct frontend *frontend = listener->frontend;
    size_t request_size = frontend->limits.code_size + frontend->limits.files_size + OVERSIZE_ALLOWANCE;

    for (size_t kind = 0; listener->settings && kind < SOCKET_KIND_COUNT; kind++) {
        struct tenant_socket *socket = &listener->sockets[kind];
        struct port_options options = {
            .type = socket_types[kind].socket_type,
            .endpoints = listener->settings->endpoints[kind],
            .domain = listener->name,
            .secret_key = is_encrypted(listener->settings) ? frontend->settings->curve.secret : NULL,
            .max_frame_size = (int64_t)(kind == SOCKET_RESULTS ? CONSUMER_FRAME_SIZE : request_size),
            .on_wake = socket_types[kind].on_wake,
            .context = socket,
        };

        if (socket->port || options.endpoints.count == 0)
            continue;
        socket->port = port_new(frontend->listeners, &options, err);
        if (!socket->port)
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
        for (size_t kind = 0; kind < SOCKET_KIND_COUNT; kind++) {
            backlog_drop(&listener->sockets[kind].backlog, NULL, NULL);
            port_delete(listener->sockets[kind].port, linger_ms);
        }
        free(listener->name);
        free(listener);
    }
}
