#include "service/monitor/role.h"

#include <event2/buffer.h>
#include <event2/http.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/confinement/confine.h"
#include "common/endpoint.h"
#include "common/loop.h"
#include "protocol/users.h"
#include "service/monitor/metrics.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define PROMETHEUS_TEXT "text/plain; version=0.0.4; charset=utf-8"

enum {
    MAX_HEADERS_SIZE = 8 * KIB,
    MAX_PENDING = 256,
    CLIENT_TIMEOUT_SECONDS = 10,
    SCHEDULER_TIMEOUT_US = 3 * US_PER_SECOND
};

enum page {
    PAGE_STATUS,
    PAGE_METRICS,
    PAGE_READINESS
};

/* A request that waits for the scheduler's figures. */
struct pending_request {
    struct evhttp_request *request;
    enum page page;
};

struct monitor {
    struct event_base *loop;
    struct evhttp *local;  /* in the state folder */
    struct evhttp *public; /* on the metrics port */
    struct evhttp_bound_socket *port;
    char *address;
    struct link *serve;
    struct link *scheduler;
    struct message *update;            /* the supervisor's last */
    const struct description *service; /* in that; NULL while the supervisor is away */
    struct pending_request pending[MAX_PENDING];
    size_t pending_count;
    struct timer *timeout;
};

static const char *const monitor_syscalls[] = {
    "bind", "listen", "accept4", "accept", "getsockname", "getpeername", "getsockopt", "setsockopt", NULL};
static const struct syscall_rule monitor_rules[] = {{"ioctl", 1, .value = FIONREAD}, {0}};

static void respond(struct evhttp_request *request, int code, const char *type, struct bytes body)
{
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", type);
    evbuffer_add(evhttp_request_get_output_buffer(request), body.data, body.length);
    evhttp_send_reply(request, code, NULL, NULL);
}

/* Without the reason, which may name the host's paths. */
static void answer_readiness(struct evhttp_request *request, const struct monitor_answer *answer)
{
    bool ready = monitor_answer_is_ready(answer);

    respond(request, ready ? HTTP_OK : HTTP_SERVUNAVAIL, PLAIN_TEXT,
            bytes_of(ready ? "ready\n" : "not ready\n"));
}

/* `stats` is NULL when the scheduler is away. */
static void answer_all(struct monitor *monitor, const struct stats_message *stats)
{
    const struct monitor_answer answer = {monitor->service, stats};
    AUTO_JSON json_t *json = fields_write(monitor_answer_fields, &answer, json_object());

    timer_stop(monitor->timeout);
    for (size_t i = 0; i < monitor->pending_count; i++) {
        const struct pending_request *pending = &monitor->pending[i];
        AUTO_BUFFER struct buffer body = {0};

        if (pending->page == PAGE_READINESS) {
            answer_readiness(pending->request, &answer);
        } else if (pending->page == PAGE_STATUS) {
            json_append(&body, json);
            respond(pending->request, HTTP_OK, "application/json", buffer_bytes(&body));
        } else {
            metrics_append(&body, &answer);
            respond(pending->request, HTTP_OK, PROMETHEUS_TEXT, buffer_bytes(&body));
        }
    }
    monitor->pending_count = 0;
}

static void ask(struct monitor *monitor, struct evhttp_request *request, enum page page)
{
    monitor->pending[monitor->pending_count++] = (struct pending_request){request, page};
    if (!monitor->scheduler || monitor->pending_count == MAX_PENDING) {
        answer_all(monitor, NULL);
    } else if (monitor->pending_count == 1) {
        link_send(monitor->scheduler, message_bare_header(stats_message.name), NULL, 0);
        timer_start(monitor->timeout, SCHEDULER_TIMEOUT_US);
    }
}

static void on_status(struct evhttp_request *request, void *context)
{
    ask(context, request, PAGE_STATUS);
}

static void on_metrics(struct evhttp_request *request, void *context)
{
    ask(context, request, PAGE_METRICS);
}

static void on_health(struct evhttp_request *request, void *context)
{
    (void)context;
    respond(request, HTTP_OK, PLAIN_TEXT, bytes_of("alive\n"));
}

static void on_readiness(struct evhttp_request *request, void *context)
{
    ask(context, request, PAGE_READINESS);
}

static void on_other(struct evhttp_request *request, void *context)
{
    (void)context;
    respond(request, HTTP_NOTFOUND, PLAIN_TEXT, bytes_of("try /metrics, /healthz or /readyz\n"));
}

static struct evhttp *server_new(struct monitor *monitor)
{
    struct evhttp *server = evhttp_new(monitor->loop);

    evhttp_set_allowed_methods(server, EVHTTP_REQ_GET);
    evhttp_set_max_headers_size(server, MAX_HEADERS_SIZE);
    evhttp_set_max_body_size(server, 0);
    evhttp_set_timeout(server, CLIENT_TIMEOUT_SECONDS);
    evhttp_set_cb(server, "/metrics", on_metrics, monitor);
    evhttp_set_cb(server, "/healthz", on_health, monitor);
    evhttp_set_cb(server, "/readyz", on_readiness, monitor);
    evhttp_set_gencb(server, on_other, monitor);
    return server;
}

static struct evhttp_bound_socket *listen_on(struct evhttp *server, const char *endpoint, struct error *err)
{
    int fd = endpoint_listen(endpoint, true, err);
    struct evhttp_bound_socket *bound = fd < 0 ? NULL : evhttp_accept_socket_with_handle(server, fd);

    if (fd >= 0 && !bound) {
        error_format_system(err, "serve HTTP on %s", endpoint);
        close(fd);
    }
    return bound;
}

static int listen_in_folder(struct monitor *monitor, const char *state, struct error *err)
{
    AUTO_CLOSE int folder = open(state, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE char *endpoint = xasprintf(IPC_SCHEME STATUS_PATH, folder);

    if (folder < 0)
        return error_system(err, "open %s", state);
    unlinkat(folder, STATUS_SOCKET, 0);
    return listen_on(monitor->local, endpoint, err) ? 0 : -1;
}

static int listen_for_metrics(struct monitor *monitor, const struct settings *settings, struct error *err)
{
    const char *address = settings->metrics ? settings->metrics : "";
    AUTO_FREE char *endpoint = xasprintf(TCP_SCHEME "%s", address);
    struct evhttp_bound_socket *port = NULL;

    if (strcmp(address, monitor->address) == 0)
        return 0;
    if (*address && !(port = listen_on(monitor->public, endpoint, err)))
        return error_prefix(err, "metrics");
    if (monitor->port)
        evhttp_del_accept_socket(monitor->public, monitor->port);
    monitor->port = port;
    free(monitor->address);
    monitor->address = xstrdup(address);
    return 0;
}

static int monitor_reload(void *context, json_t *share, struct error *err)
{
    AUTO_SETTINGS struct settings *settings = settings_read(share, err);

    return settings ? listen_for_metrics(context, settings, err) : -1;
}

static void on_timeout(void *context)
{
    answer_all(context, NULL);
}

static void monitor_stop(void *context)
{
    struct monitor *monitor = context;

    answer_all(monitor, NULL);
    evhttp_free(monitor->local);
    evhttp_free(monitor->public);
    timer_free(monitor->timeout);
    link_delete(monitor->serve);
    link_delete(monitor->scheduler);
    message_delete(monitor->update);
    free(monitor->address);
    free(monitor);
}

static void *monitor_start(struct role *role, json_t *share, struct error *err)
{
    AUTO_SETTINGS struct settings *settings = settings_read(share, err);
    const struct confinement confinement = {users_role_uid(USER_MONITOR), monitor_syscalls,
                                            .syscall_rules = monitor_rules, .tcp_sockets = true};
    struct monitor *monitor = xcalloc(1, sizeof(*monitor));

    monitor->loop = role_loop(role);
    monitor->local = server_new(monitor);
    monitor->public = server_new(monitor);
    monitor->address = xstrdup("");
    monitor->timeout = timer_new(monitor->loop, on_timeout, monitor);
    evhttp_set_cb(monitor->local, "/status", on_status, monitor);
    if (!settings || listen_in_folder(monitor, settings->status_folder, err) < 0 ||
        listen_for_metrics(monitor, settings, err) < 0 || confine_self(&confinement, err) < 0) {
        monitor_stop(monitor);
        return NULL;
    }
    role_ready(role);
    return monitor;
}

static void on_message(void *context, struct message *received)
{
    struct monitor *monitor = context;
    AUTO_MESSAGE struct message *message = received;
    const struct monitor_update *update = MESSAGE_AS(message, monitor_update);

    if (update) {
        message_delete(monitor->update);
        monitor->update = message;
        monitor->service = update->service;
        message = NULL;
    } else if (message_is(message, stats_message.name)) {
        answer_all(monitor, MESSAGE_AS(message, stats_message));
    }
}

static void on_serve_close(void *context, const struct error *why)
{
    struct monitor *monitor = context;

    (void)why;
    monitor->service = NULL;
}

static void on_scheduler_close(void *context, const struct error *why)
{
    struct monitor *monitor = context;

    (void)why;
    link_drop(&monitor->scheduler, "scheduler", NULL);
    answer_all(monitor, NULL);
}

static void monitor_attach(void *context, const char *peer, int fd)
{
    struct monitor *monitor = context;
    bool is_serve = strcmp(peer, "serve") == 0;
    struct link **link = is_serve ? &monitor->serve : &monitor->scheduler;

    link_delete(*link);
    *link =
        link_to_role(monitor->loop, fd, on_message, is_serve ? on_serve_close : on_scheduler_close, monitor);
}

const struct role_type monitor_role = {
    .name = "monitor",
    .start = monitor_start,
    .reload = monitor_reload,
    .attach = monitor_attach,
    .stop = monitor_stop,
};
