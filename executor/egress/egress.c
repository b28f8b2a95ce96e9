#include "executor/egress/egress.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "config/schema.h"
#include "executor/egress/proxy.h"
#include "executor/launcher/certificates.h"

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
    const struct network_settings *network;
    struct watch *first_connection;
    pid_t proxy; /* 0 until it is needed */
    struct link *control;
    int journal_fd;
};

int egress_check_profile(const struct profile *profile, struct error *err)
{
    AUTO_BUFFER struct buffer certificates = {0};

    if ((profile->network || profile->packages) && profile->backend != BACKEND_NATIVE)
        return error_set(err, "the %s back end cannot offer \"%s\" (use native, or remove that section)",
                         backend_names[profile->backend], profile->network ? "network" : "packages");
    if (!profile->network)
        return 0;
    if (profile->network->allow.count == 0)
        return error_set(err, "\"network\" allows nothing (list HOST:PORT under \"allow\", or remove it)");
    if (texts_contain(profile->disable, "network"))
        return error_set(err, "an allow-list cannot hold while the network namespace is disabled");
    return certificates_load(profile->network->ca_file, &certificates, err);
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

/* It says nothing unless it fails. */
static void on_proxy_message(void *context, struct message *received)
{
    const struct egress *egress = context;
    AUTO_MESSAGE struct message *message = received;
    const struct failed_message *failed = MESSAGE_AS(message, failed_message);
    struct error why;

    error_format(&why, 0, "the network proxy failed: %s", failed ? failed->message : "");
    SANDBOX_TELL(egress->sandbox, on_failure, &why);
}

static void on_proxy_gone(void *context, const struct error *cause)
{
    const struct egress *egress = context;

    (void)cause;
    SANDBOX_TELL(egress->sandbox, on_failure, &(struct error){.message = "the network proxy ended"});
}

static int hand_over(struct egress *egress, const char *name, int fd, struct error *err)
{
    struct fd_list copy = {{fcntl(fd, F_DUPFD_CLOEXEC, 0)}, 1};

    if (copy.fds[0] < 0)
        return error_system(err, "give the network proxy its %s", name);
    link_send_fds(egress->control, HEADER(attach_message, name), &copy);
    return 0;
}

static int start_proxy(struct egress *egress, struct error *err)
{
    struct link_options options = {
        .trust = LINK_UNTRUSTED,
        .max_message_size = MAX_PROXY_MESSAGE_SIZE,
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
    AUTO_JSON json_t *settings = fields_write(network_fields, egress->network, json_object());
    link_send(egress->control, HEADER(configure_message, settings), NULL, 0);
    if (hand_over(egress, "journal", egress->journal_fd, err) < 0)
        return -1;
    return hand_over(egress, "listener", *egress->sandbox->proxy_port, err);
}

static void on_first_connection(void *context)
{
    struct egress *egress = context;
    struct error err;

    watch_pause(egress->first_connection, true);
    if (start_proxy(egress, &err) < 0)
        SANDBOX_TELL(egress->sandbox, on_failure, &err);
}

struct egress *egress_open(struct event_base *loop, struct sandbox *sandbox,
                           const struct network_settings *network)
{
    static const struct network_settings nothing_allowed;
    struct egress *egress = xmalloc(sizeof(*egress));

    *egress = (struct egress){
        .loop = loop,
        .sandbox = sandbox,
        .network = network ? network : &nothing_allowed,
        .first_connection = watch_new(loop, *sandbox->proxy_port, EV_READ, on_first_connection, egress),
        .journal_fd = -1,
    };
    return egress;
}

static void report(const struct egress *egress, struct result *result)
{
    if (!result->egress.items)
        result->egress.items = arena_allocate(&result->memory, 0); /* [], since the job had a network */
    if (egress->journal_fd >= 0)
        journal_report(egress->journal_fd, egress->network, result, &egress->sandbox->denials);
    /* These come from the runner, which saw the job try to go round the proxy. */
    FOR_EACH (denial, egress->sandbox->denials)
        if (denial->kind == DENIAL_HOST)
            denial_explain(denial, NO_DIRECT_WAY);
}

int64_t egress_close(struct egress *egress, struct result *result)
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
    watch_free(egress->first_connection);
    fd_close(&egress->journal_fd);
    free(egress);
    timeradd(&used.ru_utime, &used.ru_stime, &cpu);
    return (int64_t)cpu.tv_sec * US_PER_SECOND + cpu.tv_usec;
}
