#include "broker/port.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "common/endpoint.h"
#include "common/inlet.h"
#include "common/log.h"

/* A draft option, which libzmq takes even where its header hides it. */
#ifndef ZMQ_ZERO_COPY_RECV
#define ZMQ_ZERO_COPY_RECV 10
#endif

enum {
    /* In messages, for each connection. */
    HIGH_WATER_MARK = 64,
    MAX_SOCKETS = 16384,
    MAX_THREADS = 8,
    HANDSHAKE_TIMEOUT_MS = 10000,
    KEEPALIVE_IDLE_SECONDS = 60,
    ACCEPT_RETRY_US = 20 * US_PER_MS,
    /* Descriptors: of the role itself, of a port with an endpoint, and of a connection. */
    ROLE_FDS = 32,
    PORT_FDS = 6,
    CONNECTION_FDS = 3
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
    size_t thread_count;
    size_t max_fds;
    LIST_HEAD(, port) ports;
    int64_t last_connection;
};

/* A port's use of a listener. */
struct acceptor {
    struct port *port;
    struct listener *listener;
    struct watch *readable;
};

struct port {
    LIST_ENTRY(port) next;
    struct listeners *shared;
    void *socket;
    bool has_routes;
    char *name;
    struct inlet inlet;
    struct connection_set connections;
    struct watch *signalled;
    struct timer *timer;
    int64_t wake_at_us; /* 0 while the timer is off */
    struct acceptor *acceptors;
    size_t acceptor_count;
    struct timer *accept_retry;
    int64_t quiet_until_us; /* of the log */
    void (*on_wake)(void *context);
    void *context;
};

struct listeners *listeners_new(struct role *role, size_t thread_count, zap_decision *allows, void *context,
                                struct error *err)
{
    struct listeners *listeners = xmalloc(sizeof(*listeners));
    struct rlimit files = {0};

    getrlimit(RLIMIT_NOFILE, &files);
    *listeners =
        (struct listeners){role, role_loop(role), .zmq = zmq_ctx_new(),
                           .thread_count = MIN(MAX(thread_count, 1), MAX_THREADS), .max_fds = files.rlim_cur};
    zmq_ctx_set(listeners->zmq, ZMQ_IO_THREADS, (int)listeners->thread_count);
    /* Or each small frame could keep a whole read buffer, which connection_set.c does not count. */
    zmq_ctx_set(listeners->zmq, ZMQ_ZERO_COPY_RECV, false);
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

static bool configure(struct port *port, const struct port_options *options)
{
    void *socket = port->socket;
    const char *key = options->secret_key;
    int64_t max_frame_size = (int64_t)options->limits.message_size;
    uint64_t thread = UINT64_C(1) << options->thread % port->shared->thread_count;

    if (port->has_routes && (set_integer(socket, ZMQ_ROUTER_MANDATORY, 1) < 0 ||
                             set_integer(socket, ZMQ_ROUTER_HANDOVER, options->hands_over_routes) < 0))
        return false;
    if (key && (zmq_setsockopt(socket, ZMQ_ZAP_DOMAIN, options->domain, strlen(options->domain)) < 0 ||
                set_integer(socket, ZMQ_CURVE_SERVER, 1) < 0 ||
                zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, key, strlen(key) + 1) < 0))
        return false;
    return zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &max_frame_size, sizeof(max_frame_size)) == 0 &&
           zmq_setsockopt(socket, ZMQ_AFFINITY, &thread, sizeof(thread)) == 0 &&
           set_integer(socket, ZMQ_SNDHWM, port->has_routes ? 0 : HIGH_WATER_MARK) == 0 &&
           /* libzmq does not notice the end of a connection that has reached this, until it is read. */
           set_integer(socket, ZMQ_RCVHWM, options->type == ZMQ_PUSH ? 0 : HIGH_WATER_MARK) == 0 &&
           set_integer(socket, ZMQ_HANDSHAKE_IVL, HANDSHAKE_TIMEOUT_MS) == 0;
}

/* Accepting */

/* Half of the descriptors go to whoever comes first. The other half is kept for the ports in equal parts. */
static bool has_room(const struct port *port)
{
    size_t port_count = 0;
    size_t connection_count = 0;
    const struct port *other;

    LIST_FOREACH (other, &port->shared->ports, next) {
        port_count++;
        connection_count += other->connections.count;
    }

    size_t fixed = ROLE_FDS + PORT_FDS * port_count;
    size_t half = (MAX(port->shared->max_fds, fixed) - fixed) / CONNECTION_FDS / 2;
    return port->connections.count < port->connections.limits.count &&
           (connection_count < half || port->connections.count * port_count < MAX(half, 1));
}

static void pause_accepting(struct port *port, bool paused)
{
    for (size_t i = 0; i < port->acceptor_count; i++)
        watch_pause(port->acceptors[i].readable, paused);
}

static void on_accept_retry(void *context)
{
    pause_accepting(context, false);
}

/* The client waits in the kernel's queue meanwhile. */
static void accept_later(struct port *port, const char *why)
{
    int64_t now_us = clock_monotonic_us();

    pause_accepting(port, true);
    timer_start(port->accept_retry, ACCEPT_RETRY_US);
    if (now_us < port->quiet_until_us)
        return;
    port->quiet_until_us = now_us + seconds_to_us(KEEPALIVE_IDLE_SECONDS);
    log_warning("new connections to %s wait, beside its %zu: %s", port->name, port->connections.count, why);
}

static void tune_tcp(int fd)
{
    const int on = 1;
    const int idle = KEEPALIVE_IDLE_SECONDS;

    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &idle, sizeof(idle));
}

static void on_connection(void *context)
{
    const struct acceptor *acceptor = context;
    struct port *port = acceptor->port;
    int zmq_fd = -1;

    if (!has_room(port) && !connections_drop_stranger(&port->connections)) {
        accept_later(port, "that is all that queue.connections and the limit on open files allow");
        return;
    }

    AUTO_CLOSE int client = accept4(acceptor->listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    int inner = client < 0 ? -1 : inlet_connect(&port->inlet, &port->connections.by_fd, &zmq_fd);
    if (inner < 0) {
        if (errno != EAGAIN && errno != ECONNABORTED)
            accept_later(port, strerror(errno));
        return;
    }
    if (!endpoint_path(acceptor->listener->endpoint))
        tune_tcp(client);
    connections_add(&port->connections, port->shared->loop, ++port->shared->last_connection, fd_take(&client),
                    inner, zmq_fd);
}

/* The port */

static void on_event(void *context)
{
    struct port *port = context;

    timer_stop(port->timer);
    port->wake_at_us = 0;
    port->on_wake(port->context);
}

static void on_change(void *context)
{
    port_wake(context, 0);
}

static int start(struct port *port, const struct port_options *options, struct error *err)
{
    struct event_base *loop = port->shared->loop;

    if (!port->socket || !configure(port, options) ||
        !(port->signalled = socket_watch(loop, port->socket, on_event, port)))
        return error_system(err, "make a ZeroMQ socket");
    if (inlet_open(&port->inlet, port->socket, err) < 0)
        return -1;
    FOR_EACH (endpoint, options->endpoints) {
        struct listener *listener = find_listener(port->shared, *endpoint);

        if (!listener)
            return error_set(err, "%s is not open", *endpoint);

        struct acceptor *acceptor = &port->acceptors[port->acceptor_count++];
        *acceptor = (struct acceptor){port, .listener = listener};
        listener->users++;
        acceptor->readable = watch_new(loop, listener->fd, EV_READ, on_connection, acceptor);
    }
    port_wake(port, 0);
    return 0;
}

struct port *port_new(struct listeners *listeners, const struct port_options *options, struct error *err)
{
    struct port *port = xmalloc(sizeof(*port));

    *port = (struct port){
        .shared = listeners,
        .has_routes = options->type == ZMQ_ROUTER,
        .name = xstrdup(options->domain),
        .inlet = {-1, -1},
        .timer = timer_new(listeners->loop, on_event, port),
        .acceptors = xcalloc(options->endpoints.count, sizeof(struct acceptor)),
        .accept_retry = timer_new(listeners->loop, on_accept_retry, port),
        .on_wake = options->on_wake,
        .context = options->context,
    };
    port->connections = (struct connection_set){options->limits, options->secret_key != NULL, port->name,
                                                on_change, .context = port};
    connections_init(&port->connections, listeners->loop);
    LIST_INSERT_HEAD(&listeners->ports, port, next);
    port->socket = zmq_socket(listeners->zmq, options->type);
    if (start(port, options, err) == 0)
        return port;
    port_delete(port, 0);
    return NULL;
}

void port_delete(struct port *port, int linger_ms)
{
    if (!port)
        return;
    watch_free(port->signalled);
    for (size_t i = 0; i < port->acceptor_count; i++) {
        watch_free(port->acceptors[i].readable);
        port->acceptors[i].listener->users--;
    }
    if (port->socket) {
        set_integer(port->socket, ZMQ_LINGER, linger_ms);
        zmq_close(port->socket);
    }
    connections_release(&port->connections, clock_monotonic_us() + (int64_t)linger_ms * US_PER_MS);
    inlet_close(&port->inlet);
    timer_free(port->timer);
    timer_free(port->accept_retry);
    LIST_REMOVE(port, next);
    free(port->acceptors);
    free(port->name);
    free(port);
}

struct connection_set *port_connections(struct port *port)
{
    return &port->connections;
}

bool port_has_message(struct port *port)
{
    bool has_message = socket_events(port->socket) & ZMQ_POLLIN;

    connections_on_poll(&port->connections, has_message);
    return has_message;
}

bool port_receive(struct port *port, size_t max_count, struct frames *out, int64_t *connection)
{
    if (!frames_receive(port->socket, max_count, out))
        return false;

    /* The routing id is libzmq's own. */
    size_t overhead = ZMTP_FRAME_OVERHEAD + (port->connections.encrypted ? ZMTP_CURVE_OVERHEAD : 0);
    size_t cost = out->total_size + out->total_count * overhead -
                  (port->has_routes ? out->items[0].length + overhead : 0);
    int64_t number =
        connections_on_message(&port->connections, zmq_msg_get(&out->messages[out->count - 1], ZMQ_SRCFD),
                               cost, frames_property(out, "User-Id"));
    if (connection)
        *connection = number;
    return true;
}

int port_send(struct port *port, const struct envelope *to, const struct bytes *body, size_t count,
              struct message *owner)
{
    int failure = frames_lend(port->socket, to->frames, to->count, body, count, owner);

    if (!failure)
        connections_on_send(&port->connections, to->connection,
                            parts_size(body, count) +
                                (to->count ? parts_size(to->frames + 1, to->count - 1) : 0));
    port_wake(port, 0);
    return failure;
}

void port_part(struct port *port, bool overdue)
{
    timer_stop(port->accept_retry);
    pause_accepting(port, true);
    connections_part(&port->connections, overdue);
    port_wake(port, 0);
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
