#include "broker/http/server/server.h"

#include <errno.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/log.h"

#define TLS_PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"

enum {
    ACCEPTS_PER_TURN = 32,
    ACCEPT_RETRY_US = 20 * US_PER_MS,
    /* Before version 1.0, the library asks to run without end once a chunk's size line fills its buffer. */
    MAX_QUIET_RUNS = 256,
    QUIET_RUN_US = 20 * US_PER_MS,
    /* Left alone, the kernel takes megabytes of an answer, and a client that reads them seems to stall. */
    MAX_UNSENT_SIZE = 128 * KIB,
    PATROL_US = 250 * US_PER_MS,
    QUIET_US = 60 * US_PER_SECOND
};

/* How long a client may take: in general, and while others need its place or its memory. */
static const struct {
    int64_t seconds;
    int64_t in_the_way_seconds;
} patience[PHASE_COUNT] = {
    [PHASE_STRANGER] = {10, 1},
    [PHASE_IDLE] = {75, 1},
    [PHASE_RECEIVING] = {60, 5},
    [PHASE_SENDING] = {60, 5},
};

static bool is_overdue(const struct http_connection *connection, bool in_the_way, int64_t now_us)
{
    int64_t seconds =
        in_the_way ? patience[connection->phase].in_the_way_seconds : patience[connection->phase].seconds;

    return connection->phase != PHASE_WAITING && !connection->is_cut &&
           now_us - connection->since_us > seconds * US_PER_SECOND;
}

/* The library does not watch a suspended connection. Its client may only have closed its sending half. */
static bool is_abandoned(const struct http_connection *connection, int64_t now_us)
{
    struct tcp_info info;
    socklen_t size = sizeof(info);

    return connection->phase == PHASE_WAITING && now_us - connection->since_us > US_PER_SECOND &&
           getsockopt(connection->fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
           info.tcpi_state != TCP_ESTABLISHED;
}

static void on_patrol(void *context)
{
    struct http_server *server = context;
    bool is_full = server->connections.count >= server->max_connections;
    int64_t now_us = clock_monotonic_us();
    struct http_connection *connection;

    TAILQ_FOREACH (connection, &server->connections.all, next) {
        bool holds_memory = (connection->phase == PHASE_RECEIVING && server->input_is_short) ||
                            (connection->phase == PHASE_SENDING && server->output_is_short);

        if (is_overdue(connection, holds_memory, now_us) || (is_full && is_abandoned(connection, now_us)))
            http_connection_cut(connection);
    }
    if (server->connections.count > 0)
        timer_start(server->patrol, PATROL_US);
}

static void on_ready(void *context)
{
    struct http_server *server = context;
    struct http_connections *set = &server->connections;
    MHD_UNSIGNED_LONG_LONG delay_ms; /* always 0, since the library is given no timeouts */

    timer_stop(set->run);
    set->library->run(server->daemon);

    bool was_resumed = timer_is_running(set->run);
    bool has_work = set->library->get_timeout(server->daemon, &delay_ms) == MHD_YES;
    set->quiet_runs = has_work && !was_resumed ? set->quiet_runs + 1 : 0;
    /* Even 0 lets the loop look at its other descriptors first. */
    if (has_work || was_resumed)
        timer_start(set->run, set->quiet_runs < MAX_QUIET_RUNS ? 0 : QUIET_RUN_US);
}

/* Accepting */

/* Cuts the connection that has least claim to its place, if any: strangers first, then the longest silent. */
static bool make_room(struct http_server *server)
{
    int64_t now_us = clock_monotonic_us();
    struct http_connection *chosen = NULL;
    struct http_connection *connection;

    TAILQ_FOREACH (connection, &server->connections.all, next)
        if (is_overdue(connection, true, now_us) &&
            (!chosen || connection->phase < chosen->phase ||
             (connection->phase == chosen->phase && connection->since_us < chosen->since_us)))
            chosen = connection;
    if (chosen)
        http_connection_cut(chosen);
    return chosen;
}

static void on_accept_retry(void *context)
{
    watch_pause(((struct http_server *)context)->acceptable, false);
}

/* The client waits in the kernel's queue meanwhile. */
static void accept_later(struct http_server *server, const char *why)
{
    int64_t now_us = clock_monotonic_us();

    watch_pause(server->acceptable, true);
    timer_start(server->accept_retry, ACCEPT_RETRY_US);
    if (now_us < server->quiet_until_us)
        return;
    server->quiet_until_us = now_us + QUIET_US;
    log_warning("new HTTP connections to %s wait, beside its %zu: %s", server->name,
                server->connections.count, why);
}

static bool accept_one(struct http_server *server)
{
    struct sockaddr_storage address;
    socklen_t size = sizeof(address);
    int fd = accept4(server->listener, (struct sockaddr *)&address, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd < 0) {
        if (errno != EAGAIN && errno != ECONNABORTED)
            accept_later(server, strerror(errno));
        return false;
    }
    setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){MAX_UNSENT_SIZE}, sizeof(int));
    /* It closes the socket if it fails. */
    server->connections.library->add_connection(server->daemon, fd, (struct sockaddr *)&address, size);
    return true;
}

static void on_acceptable(void *context)
{
    struct http_server *server = context;

    /* One that is cut frees its place before this is called again. */
    if (server->connections.count >= server->max_connections && !make_room(server))
        accept_later(server, "that is all that queue.connections and the limit on open files allow");

    /* Since version 1.0, the library shows a new connection only when it next runs. */
    size_t count = server->connections.count;
    for (size_t i = 0; i < ACCEPTS_PER_TURN && count + i < server->max_connections; i++)
        if (!accept_one(server))
            break;
    timer_fire_soon(server->connections.run);
    if (!timer_is_running(server->patrol))
        timer_start(server->patrol, PATROL_US);
}

/* Starting and stopping */

static size_t leave_escaped(void *context, struct MHD_Connection *connection, char *text)
{
    (void)context;
    (void)connection;
    return strlen(text);
}

/* Only the reason for a failure to start is of use. The rest is about clients, who could flood the log. */
__attribute__((format(printf, 2, 0))) static void on_complaint(void *context, const char *format,
                                                               va_list values)
{
    char *message = ((struct http_server *)context)->complaint.message;

    if (*message)
        return;
    vsnprintf(message, ERROR_MESSAGE_SIZE, format, values);
    message[strcspn(message, "\n")] = '\0';
}

static struct MHD_Daemon *start_daemon(struct http_server *server, const struct http_server_options *options)
{
    struct http_connections *set = &server->connections;
    unsigned flags = MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME | MHD_USE_ERROR_LOG;

    /* clang-format off */
    return options->library->start_daemon(
        flags | (options->key ? MHD_USE_TLS : 0), 0, NULL, NULL, http_connection_on_request, set,
        MHD_OPTION_EXTERNAL_LOGGER, on_complaint, server,
        MHD_OPTION_NOTIFY_CONNECTION, http_connection_on_change, set,
        MHD_OPTION_NOTIFY_COMPLETED, http_connection_on_completed, set,
        MHD_OPTION_UNESCAPE_CALLBACK, leave_escaped, NULL,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)INT_MAX, /* on_acceptable keeps the real one */
        options->key ? MHD_OPTION_HTTPS_MEM_KEY : MHD_OPTION_END, options->key,
        MHD_OPTION_HTTPS_MEM_CERT, options->certificate,
        MHD_OPTION_HTTPS_PRIORITIES, TLS_PRIORITIES,
        MHD_OPTION_END);
    /* clang-format on */
}

struct http_server *http_server_new(const struct http_server_options *options, int listener,
                                    struct error *err)
{
    struct http_server *server = xmalloc(sizeof(*server));
    struct event_base *loop = options->loop;

    *server = (struct http_server){.connections = {.library = options->library,
                                                   .handlers = options->handlers,
                                                   .owner = options->owner,
                                                   .loop = loop},
                                   .listener = listener};
    TAILQ_INIT(&server->connections.all);
    server->daemon = start_daemon(server, options);
    if (!server->daemon) {
        error_format(err, 0, "cannot serve %s: %s", options->key ? "with this certificate and key" : "HTTP",
                     server->complaint.message);
        fd_close(&server->listener);
        free(server);
        return NULL;
    }

    int ready_fd = options->library->get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    server->name = xstrdup(options->name);
    server->connections.run = timer_new(loop, on_ready, server);
    server->ready = watch_new(loop, ready_fd, EV_READ, on_ready, server);
    server->acceptable = watch_new(loop, listener, EV_READ, on_acceptable, server);
    server->accept_retry = timer_new(loop, on_accept_retry, server);
    server->patrol = timer_new(loop, on_patrol, server);
    return server;
}

void http_server_stop_listening(struct http_server *server)
{
    timer_stop(server->accept_retry);
    watch_free(server->acceptable);
    server->acceptable = NULL;
    fd_close(&server->listener);
}

void http_server_delete(struct http_server *server)
{
    const struct microhttpd *library = server->connections.library;
    struct http_connection *connection;

    http_server_stop_listening(server);
    /* The library cannot stop while a connection is suspended. */
    TAILQ_FOREACH (connection, &server->connections.all, next)
        http_connection_cut(connection);
    library->run(server->daemon);
    watch_free(server->ready);
    library->stop_daemon(server->daemon);
    for (struct http_connection *following = TAILQ_FIRST(&server->connections.all);
         (connection = following);) {
        following = TAILQ_NEXT(connection, next);
        http_connection_close(connection);
    }
    timer_free(server->connections.run);
    timer_free(server->accept_retry);
    timer_free(server->patrol);
    free(server->name);
    free(server);
}
