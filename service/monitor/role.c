#include "service/monitor/role.h"

#include <event2/buffer.h>
#include <event2/http.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "common/confine.h"
#include "common/endpoint.h"
#include "service/folder.h"
#include "service/monitor/metrics.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define PROMETHEUS_TEXT "text/plain; version=0.0.4; charset=utf-8"

enum {
    MAX_HEADERS_SIZE = 8 * KIB,
    MAX_WAITING = 256,
    CLIENT_TIMEOUT_SECONDS = 10,
    SCHEDULER_TIMEOUT_SECONDS = 3
};

/* A request that waits for the scheduler's figures. */
struct question {
    struct evhttp_request *request;
    bool wants_json;
    TAILQ_ENTRY(question) next;
};

struct monitor {
    struct event_base *loop;
    struct evhttp *local;  /* in the state folder */
    struct evhttp *public; /* on the metrics port */
    struct evhttp_bound_socket *port;
    char *address;
    struct link *serve;
    struct link *scheduler;
    json_t *service; /* the supervisor's last report */
    TAILQ_HEAD(, question) questions;
    size_t question_count;
    struct event *patience;
};

static const char *const monitor_syscalls[] = {"socket",     "bind",        "listen",      "accept4",
                                               "accept",     "getsockname", "getpeername", "getsockopt",
                                               "setsockopt", "shutdown",    "ioctl",       NULL};

static void respond(struct evhttp_request *request, int code, const char *type, struct bytes body)
{
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", type);
    evbuffer_add(evhttp_request_get_output_buffer(request), body.data, body.length);
    evhttp_send_reply(request, code, NULL, NULL);
}

/* `stats` is NULL when the scheduler is away. */
static void answer_all(struct monitor *monitor, json_t *stats)
{
    AUTO_JSON json_t *status = json_pack("{sO? sO?}", "service", monitor->service, "stats", stats);

    event_del(monitor->patience);
    for (struct question *question; (question = TAILQ_FIRST(&monitor->questions)); free(question)) {
        AUTO_BUFFER struct buffer body = {0};

        TAILQ_REMOVE(&monitor->questions, question, next);
        (question->wants_json ? json_append : metrics_append)(&body, status);
        respond(question->request, HTTP_OK, question->wants_json ? "application/json" : PROMETHEUS_TEXT,
                buffer_bytes(&body));
    }
    monitor->question_count = 0;
}

static void ask(struct monitor *monitor, struct evhttp_request *request, bool wants_json)
{
    struct question *question = xcalloc(1, sizeof(*question));

    *question = (struct question){.request = request, .wants_json = wants_json};
    TAILQ_INSERT_TAIL(&monitor->questions, question, next);
    if (!monitor->scheduler || ++monitor->question_count == MAX_WAITING) {
        answer_all(monitor, NULL);
    } else if (monitor->question_count == 1) {
        link_send(monitor->scheduler, json_pack("{ss}", "type", "stats"), NULL, 0);
        evtimer_add(monitor->patience, &(struct timeval){.tv_sec = SCHEDULER_TIMEOUT_SECONDS});
    }
}

static void on_status(struct evhttp_request *request, void *context)
{
    ask(context, request, true);
}

static void on_metrics(struct evhttp_request *request, void *context)
{
    ask(context, request, false);
}

static void on_health(struct evhttp_request *request, void *context)
{
    (void)context;
    respond(request, HTTP_OK, PLAIN_TEXT, bytes_of("alive\n"));
}

static void on_readiness(struct evhttp_request *request, void *context)
{
    const struct monitor *monitor = context;
    bool ready = metrics_is_ready(monitor->service);

    respond(request, ready ? HTTP_OK : HTTP_SERVUNAVAIL, PLAIN_TEXT,
            bytes_of(ready ? "ready\n" : "not ready\n"));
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
    AUTO_FREE char *endpoint = xasprintf(IPC_SCHEME FOLDER_STATUS_PATH, folder);

    if (folder < 0)
        return error_system(err, "open %s", state);
    unlinkat(folder, FOLDER_STATUS_SOCKET, 0);
    return listen_on(monitor->local, endpoint, err) ? 0 : -1;
}

static int monitor_reload(void *context, json_t *settings, struct error *err)
{
    struct monitor *monitor = context;
    const char *address = json_get_string(settings, "metrics");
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

static void on_patience(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    answer_all(context, NULL);
}

static void monitor_stop(void *context)
{
    struct monitor *monitor = context;

    answer_all(monitor, NULL);
    evhttp_free(monitor->local);
    evhttp_free(monitor->public);
    event_free(monitor->patience);
    link_delete(monitor->serve);
    link_delete(monitor->scheduler);
    json_decref(monitor->service);
    free(monitor->address);
    free(monitor);
}

static void *monitor_start(struct role *role, json_t *settings, struct error *err)
{
    const struct confinement confinement = {.syscalls = monitor_syscalls};
    struct monitor *monitor = xcalloc(1, sizeof(*monitor));

    monitor->loop = role_loop(role);
    monitor->local = server_new(monitor);
    monitor->public = server_new(monitor);
    monitor->address = xstrdup("");
    monitor->patience = evtimer_new(monitor->loop, on_patience, monitor);
    TAILQ_INIT(&monitor->questions);
    evhttp_set_cb(monitor->local, "/status", on_status, monitor);
    if (listen_in_folder(monitor, json_get_string(settings, "status_folder"), err) < 0 ||
        monitor_reload(monitor, settings, err) < 0 || confine_self(&confinement, err) < 0) {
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

    if (message_is(message, "report")) {
        json_decref(monitor->service);
        monitor->service = json_incref(json_object_get(message->header, "service"));
    } else if (message_is(message, "stats")) {
        json_object_del(message->header, "type");
        answer_all(monitor, message->header);
    }
}

static void on_serve_close(void *context, const struct error *why)
{
    struct monitor *monitor = context;

    (void)why;
    json_release(&monitor->service);
}

static void on_scheduler_close(void *context, const struct error *why)
{
    struct monitor *monitor = context;

    (void)why;
    link_delete(monitor->scheduler);
    monitor->scheduler = NULL;
    answer_all(monitor, NULL);
}

static void monitor_attach(void *context, const char *peer, int fd)
{
    struct monitor *monitor = context;
    bool is_serve = strcmp(peer, "serve") == 0;
    struct link **link = is_serve ? &monitor->serve : &monitor->scheduler;
    struct link_options options = {LINK_TRUSTED_SIZE, .on_message = on_message,
                                   .on_close = is_serve ? on_serve_close : on_scheduler_close,
                                   .context = monitor};

    link_delete(*link);
    *link = link_new(monitor->loop, fd, &options);
}

const struct role_type monitor_role = {
    .name = "monitor",
    .start = monitor_start,
    .reload = monitor_reload,
    .attach = monitor_attach,
    .stop = monitor_stop,
};
