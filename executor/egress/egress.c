#include "executor/egress/egress.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "executor/egress/certificates.h"
#include "executor/egress/proxy.h"

enum {
    MAX_PROXY_MESSAGE_SIZE = 8 * 1024
};

#define NO_DIRECT_WAY                                                                                        \
    "The sandbox has no DNS and no direct connections. Use urllib, requests or httpx, which find the proxy " \
    "in HTTP_PROXY and HTTPS_PROXY."

static const char *const passed_variables[] = {"LD_LIBRARY_PATH", "ASAN_OPTIONS", "UBSAN_OPTIONS"};

struct egress {
    struct event_base *loop;
    struct sandbox *sandbox;
    json_t *network;
    struct event *first_connection;
    pid_t proxy; /* 0 until it is needed */
    struct link *control;
    int journal_fd;
};

int egress_check_profile(const json_t *profile, struct error *err)
{
    const json_t *network = json_object_get(profile, "network");
    const char *backend = json_get_string(profile, "backend");
    AUTO_BUFFER struct buffer certificates = {0};
    size_t index;
    json_t *layer;

    if (!json_is_object(network) && !json_is_object(json_object_get(profile, "packages")))
        return 0;
    if (strcmp(backend, "native") != 0)
        return error_set(err, "the %s back end cannot offer \"%s\" (use native, or remove that section)",
                         backend, json_is_object(network) ? "network" : "packages");
    if (!json_is_object(network))
        return 0;
    if (json_array_size(json_object_get(network, "allow")) == 0)
        return error_set(err, "\"network\" allows nothing (list HOST:PORT under \"allow\", or remove it)");
    json_array_foreach (json_object_get(profile, "disable"), index, layer)
        if (strcmp(json_string_value(layer), "network") == 0)
            return error_set(err, "an allow-list cannot hold while the network namespace is disabled");
    return certificates_load(network, &certificates, err);
}

static int spawn_proxy(struct egress *egress, int control_fd, struct error *err)
{
    char *const arguments[] = {"lockgate", "role", (char *)proxy_role.name, NULL};
    char *environment[COUNT_OF(passed_variables) + 1] = {0};
    size_t count = 0;
    posix_spawn_file_actions_t actions;

    for (size_t i = 0; i < COUNT_OF(passed_variables); i++)
        if (getenv(passed_variables[i]))
            environment[count++] = xasprintf("%s=%s", passed_variables[i], getenv(passed_variables[i]));
    posix_spawn_file_actions_init(&actions);
    int failure = posix_spawn_file_actions_adddup2(&actions, control_fd, ROLE_CONTROL_FD);
    /* By this name it is the running binary, even after an upgrade has replaced the file. */
    if (!failure)
        failure = posix_spawn(&egress->proxy, "/proc/self/exe", &actions, NULL, arguments, environment);
    posix_spawn_file_actions_destroy(&actions);
    while (count > 0)
        free(environment[--count]);
    errno = failure;
    return failure ? error_system(err, "start the network proxy") : 0;
}

static void fail(struct egress *egress, const struct error *why)
{
    egress->sandbox->listener->on_failure(egress->sandbox->context, why);
}

/* It says nothing unless it fails. */
static void on_proxy_message(void *context, struct message *received)
{
    AUTO_MESSAGE struct message *message = received;
    struct error why;

    error_format(&why, 0, "the network proxy failed: %s", json_get_string(message->header, "message"));
    fail(context, &why);
}

static void on_proxy_gone(void *context, const struct error *cause)
{
    struct error why;

    (void)cause;
    error_format(&why, 0, "the network proxy ended");
    fail(context, &why);
}

static int hand_over(struct egress *egress, const char *name, int fd, struct error *err)
{
    struct fd_list copy = {{fcntl(fd, F_DUPFD_CLOEXEC, 0)}, 1};

    if (copy.fds[0] < 0)
        return error_system(err, "give the network proxy its %s", name);
    link_send_fds(egress->control, json_pack("{ss ss}", "type", "attach", "peer", name), &copy);
    return 0;
}

static int start_proxy(struct egress *egress, struct error *err)
{
    struct link_options options = {
        .max_message_size = MAX_PROXY_MESSAGE_SIZE,
        .max_header_size = MAX_PROXY_MESSAGE_SIZE,
        .on_message = on_proxy_message,
        .on_close = on_proxy_gone,
        .context = egress,
    };
    int ends[2];

    if ((egress->journal_fd = journal_create(egress->network, err)) < 0)
        return -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(err, "make a socket for the network proxy");
    AUTO_CLOSE int far = ends[1];
    egress->control = link_new(egress->loop, ends[0], &options);
    if (spawn_proxy(egress, far, err) < 0)
        return -1;
    link_send(egress->control, json_pack("{ss sO}", "type", "configure", "settings", egress->network), NULL,
              0);
    if (hand_over(egress, "journal", egress->journal_fd, err) < 0)
        return -1;
    return hand_over(egress, "listener", *egress->sandbox->proxy_port, err);
}

static void on_first_connection(evutil_socket_t fd, short events, void *context)
{
    struct error err;

    (void)fd;
    (void)events;
    if (start_proxy(context, &err) < 0)
        fail(context, &err);
}

struct egress *egress_open(struct event_base *loop, struct sandbox *sandbox, json_t *network)
{
    struct egress *egress = xmalloc(sizeof(*egress));

    *egress = (struct egress){
        .loop = loop,
        .sandbox = sandbox,
        .network = json_is_object(network) ? json_incref(network) : json_object(),
        .first_connection = event_new(loop, *sandbox->proxy_port, EV_READ, on_first_connection, egress),
        .journal_fd = -1,
    };
    event_add(egress->first_connection, NULL);
    return egress;
}

static void report(const struct egress *egress, json_t *result)
{
    json_t *denials = egress->sandbox->denials;
    size_t index;
    json_t *denial;

    if (!json_object_get(result, "egress"))
        json_object_set_new(result, "egress", json_array());
    if (egress->journal_fd >= 0)
        journal_report(egress->journal_fd, egress->network, json_object_get(result, "egress"), denials);
    /* These come from the runner, which saw the job try to go round the proxy. */
    json_array_foreach (denials, index, denial)
        if (strcmp(json_get_string(denial, "kind"), "host") == 0)
            json_object_set_new(denial, "message", json_string(NO_DIRECT_WAY));
}

int64_t egress_close(struct egress *egress, json_t *result)
{
    struct rusage used = {0};
    struct timeval cpu;

    if (!egress)
        return 0;
    link_delete(egress->control); /* which ends it too, should it be out of a signal's reach */
    if (egress->proxy > 0) {
        kill(egress->proxy, SIGKILL);
        TEMP_FAILURE_RETRY(wait4(egress->proxy, NULL, 0, &used));
    }
    if (result)
        report(egress, result);
    event_free(egress->first_connection);
    fd_close(&egress->journal_fd);
    json_decref(egress->network);
    free(egress);
    timeradd(&used.ru_utime, &used.ru_stime, &cpu);
    return (int64_t)cpu.tv_sec * US_PER_SECOND + cpu.tv_usec;
}
