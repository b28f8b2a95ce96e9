#include "executor/egress/egress.h"

#include <fcntl.h>
#include <stdlib.h>

#include "executor/egress/journal.h"
#include "protocol/role.h"

enum {
    MAX_PROXY_MESSAGE_SIZE = 8 * 1024
};

#define NO_DIRECT_WAY                                                                                        \
    "The sandbox has no DNS and no direct connections. Use urllib, requests or httpx, which find the proxy " \
    "in HTTP_PROXY and HTTPS_PROXY."

struct egress {
    struct event_base *loop;
    struct launcher_client *launcher;
    struct sandbox *sandbox;
    char *profile;
    bool installer;
    struct settings *settings; /* held for `network`, which a reload does not change once the proxy runs */
    const struct network_settings *network;
    struct watch *first_connection;
    uint32_t proxy; /* the launcher's handle; 0 until it is needed */
    struct link *control;
    int journal_fd;
};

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

/* The launcher looks the same settings up for the proxy. */
static void find_network(struct egress *egress, struct launcher_request *request)
{
    static const struct network_settings nothing_allowed;
    const struct survey *survey = MAP_FIND(egress->launcher->settings->surveys, egress->profile);
    const struct profile *profile = launcher_name_profile(egress->launcher, egress->profile, request);

    if (!survey || egress->installer)
        profile = survey ? survey->installer : NULL;
    if (!profile)
        request->profile = NO_PROFILE;
    egress->settings = settings_hold(egress->launcher->settings);
    egress->network = profile && profile->network ? profile->network : &nothing_allowed;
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
    struct launcher_request request = {LAUNCHER_START_PROXY, .installer = egress->installer};
    struct launcher_reply reply;
    struct fd_list fds = {0};

    find_network(egress, &request);
    if ((egress->journal_fd = journal_create(egress->network, err)) < 0 ||
        launcher_ask(egress->launcher, &request, NULL, &reply, &fds, err) < 0)
        return error_prefix(err, "start the network proxy");
    egress->proxy = reply.handle;
    egress->control = link_new(egress->loop, fds.fds[0], &options);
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

struct egress *egress_open(struct event_base *loop, struct launcher_client *launcher, struct sandbox *sandbox,
                           const char *profile, bool installer)
{
    struct egress *egress = xmalloc(sizeof(*egress));

    *egress = (struct egress){
        .loop = loop,
        .sandbox = sandbox,
        .launcher = launcher,
        .profile = xstrdup(profile),
        .installer = installer,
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
    if (!egress)
        return 0;
    link_delete(egress->control); /* which ends it too, should it be out of a signal's reach */

    int64_t cpu_us = launcher_stop(egress->launcher, egress->proxy);
    if (result)
        report(egress, result);
    watch_free(egress->first_connection);
    fd_close(&egress->journal_fd);
    settings_release(&egress->settings);
    free(egress->profile);
    free(egress);
    return cpu_us;
}
