#include "broker/port.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "common/endpoint.h"

enum {
    /* Per connection. ZeroMQ counts messages of any size, so few wait there; the rest wait where bytes count.
     */
    HIGH_WATER_MARK = 64,
    MAX_SOCKETS = 16384,
    HANDSHAKE_TIMEOUT_MS = 10000,
    KEEPALIVE_IDLE_SECONDS = 60
};

struct listener {
    LIST_ENTRY(listener) next;
    char *endpoint;
    int fd;
    size_t users;
};

struct listeners {
    struct role *role;
    struct event_base *loop;
    void *zmq;
    struct zap *zap;
    LIST_HEAD(, listener) all;
};

struct port {
    void *socket;
    struct watch *signalled;
    struct timer *timer;
    int64_t wake_at_us; /* 0 while the timer is off */
    struct listener **listeners;
    size_t listener_count;
    void (*on_wake)(void *context);
    void *context;
};

struct listeners *listeners_new(struct role *role, zap_decision *allows, void *context, struct error *err)
{
    struct listeners *listeners = xmalloc(sizeof(*listeners));

    *listeners = (struct listeners){role, role_loop(role), .zmq = zmq_ctx_new()};
    zmq_ctx_set(listeners->zmq, ZMQ_MAX_SOCKETS, MAX_SOCKETS);
    zmq_ctx_set(listeners->zmq, ZMQ_BLOCKY, false);
    listeners->zap = zap_new(listeners->loop, listeners->zmq, allows, context, err);
    if (listeners->zap)
        return listeners;
    listeners_delete(listeners);
    return NULL;
}

static struct listener *find_listener(const struct listeners *listeners, const char *endpoint)
{
    struct listener *listener;

    LIST_FOREACH (listener, &listeners->all, next)
        if (strcmp(listener->endpoint, endpoint) == 0)
            break;
    return listener;
}

int listeners_open(struct listeners *listeners, struct texts endpoints, bool encrypted, struct error *err)
{
    for (size_t i = 0; i < endpoints.count; i++) {
        const char *endpoint = endpoints.items[i];

        if (endpoint_check(endpoint, encrypted, err) < 0)
            return -1;
        if (find_listener(listeners, endpoint))
            continue;

        int fd = endpoint_path(endpoint) ? role_take_listener(listeners->role, endpoint)
                                         : endpoint_listen(endpoint, encrypted, err);
        if (fd < 0)
            return endpoint_path(endpoint) ? error_set(err, "`serve` could not bind %s", endpoint) : -1;

        struct listener *listener = xmalloc(sizeof(*listener));
        *listener = (struct listener){.endpoint = xstrdup(endpoint), .fd = fd};
        LIST_INSERT_HEAD(&listeners->all, listener, next);
    }
    return 0;
}

void listeners_prune(struct listeners *listeners)
{
    for (struct listener *listener = LIST_FIRST(&listeners->all), *following; listener;
         listener = following) {
        following = LIST_NEXT(listener, next);
        if (listener->users > 0)
            continue;
        LIST_REMOVE(listener, next);
        fd_close(&listener->fd);
        free(listener->endpoint);
        free(listener);
    }
}

void listeners_delete(struct listeners *listeners)
{
    if (!listeners)
        return;
    listeners_prune(listeners);
    zap_delete(listeners->zap);
    zmq_ctx_term(listeners->zmq);
    free(listeners);
}

static int set_integer(void *socket, int option, int value)
{
    return zmq_setsockopt(socket, option, &value, sizeof(value));
}

static bool configure(void *socket, const struct port_options *options)
{
    const char *key = options->secret_key;

    if (options->type == ZMQ_ROUTER && set_integer(socket, ZMQ_ROUTER_MANDATORY, 1) < 0)
        return false;
    if (key && (zmq_setsockopt(socket, ZMQ_ZAP_DOMAIN, options->domain, strlen(options->domain)) < 0 ||
                set_integer(socket, ZMQ_CURVE_SERVER, 1) < 0 ||
                zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, key, strlen(key) + 1) < 0))
        return false;
    return zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &options->max_frame_size, sizeof(int64_t)) == 0 &&
           set_integer(socket, ZMQ_SNDHWM, options->queue_all_sends ? 0 : HIGH_WATER_MARK) == 0 &&
           set_integer(socket, ZMQ_RCVHWM, HIGH_WATER_MARK) == 0 &&
           set_integer(socket, ZMQ_HANDSHAKE_IVL, HANDSHAKE_TIMEOUT_MS) == 0 &&
           set_integer(socket, ZMQ_TCP_KEEPALIVE, 1) == 0 &&
           set_integer(socket, ZMQ_TCP_KEEPALIVE_IDLE, KEEPALIVE_IDLE_SECONDS) == 0;
}

/* ZeroMQ gets a copy of the descriptor, since it closes what it is given. */
static int bind_listener(struct port *port, struct listener *listener, struct error *err)
{
    AUTO_CLOSE int copy = fcntl(listener->fd, F_DUPFD_CLOEXEC, 0);

    if (copy < 0 || set_integer(port->socket, ZMQ_USE_FD, copy) < 0 ||
        zmq_bind(port->socket, listener->endpoint) < 0)
        return error_system(err, "listen on %s", listener->endpoint);
    fd_take(&copy);
    listener->users++;
    port->listeners[port->listener_count++] = listener;
    return 0;
}

static void on_event(void *context)
{
    struct port *port = context;

    timer_stop(port->timer);
    port->wake_at_us = 0;
    port->on_wake(port->context);
}

static int start(struct port *port, struct listeners *listeners, const struct port_options *options,
                 struct error *err)
{
    port->timer = timer_new(listeners->loop, on_event, port);
    if (!port->socket || !configure(port->socket, options) ||
        !(port->signalled = socket_watch(listeners->loop, port->socket, on_event, port)))
        return error_system(err, "make a ZeroMQ socket");
    FOR_EACH (endpoint, options->endpoints)
        if (bind_listener(port, find_listener(listeners, *endpoint), err) < 0)
            return -1;
    port_wake(port, 0);
    return 0;
}

struct port *port_new(struct listeners *listeners, const struct port_options *options, struct error *err)
{
    struct port *port = xmalloc(sizeof(*port));

    *port = (struct port){
        .socket = zmq_socket(listeners->zmq, options->type),
        .listeners = xcalloc(options->endpoints.count, sizeof(struct listener *)),
        .on_wake = options->on_wake,
        .context = options->context,
    };
    if (start(port, listeners, options, err) == 0)
        return port;
    port_delete(port, 0);
    return NULL;
}

void port_delete(struct port *port, int linger_ms)
{
    if (!port)
        return;
    watch_free(port->signalled);
    timer_free(port->timer);
    if (port->socket) {
        set_integer(port->socket, ZMQ_LINGER, linger_ms);
        zmq_close(port->socket);
    }
    for (size_t i = 0; i < port->listener_count; i++)
        port->listeners[i]->users--;
    free(port->listeners);
    free(port);
}

void *port_socket(const struct port *port)
{
    return port->socket;
}

/* A timer even for no delay: the loop then looks at other sockets first, so a busy one starves nobody. */
void port_wake(struct port *port, int64_t delay_us)
{
    int64_t at_us = clock_monotonic_us() + delay_us;

    if (!port || (port->wake_at_us && port->wake_at_us <= at_us))
        return;
    port->wake_at_us = at_us;
    timer_start(port->timer, delay_us);
}
