#include "executor/egress/egress.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>

#include "config/schema.h"
#include "executor/egress/journal.h"
#include "executor/egress/tunnel.h"
#include "protocol/role.h"

enum {
    MAX_PROXY_MESSAGE_SIZE = 8 * 1024
};

#define NO_DIRECT_WAY                                                                                        \
    "The sandbox has no DNS and no direct connections. Use urllib, requests or httpx, which find the proxy " \
    "in HTTP_PROXY and HTTPS_PROXY."

/* One proxy's record. It outlasts a proxy that a reload has ended, until it has been reported. */
struct record {
    struct settings *settings; /* held for `network` */
    const struct network_settings *network;
    int journal_fd;
    STAILQ_ENTRY(record) link;
};

struct egress {
    struct event_base *loop;
    struct launcher_client *launcher;
    struct sandbox *sandbox;
    char *profile;
    bool installer;
    struct watch *first_connection; /* NULL with a tunnel */
    uint32_t proxy;                 /* the launcher's handle; 0 until it is needed */
    struct link *control;
    STAILQ_HEAD(, record) records;
    struct record *current; /* the last of those, while its proxy runs */
    int64_t ended_cpu_us;   /* of the proxies that have ended, as the launcher measured it */
    int64_t charged_cpu_us;
    LIST_ENTRY(egress) link;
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
static const struct network_settings *find_network(const struct egress *egress,
                                                   struct launcher_request *request)
{
    static const struct network_settings nothing_allowed;
    const struct survey *survey = MAP_FIND(egress->launcher->settings->surveys, egress->profile);
    const struct profile *profile = launcher_name_profile(egress->launcher, egress->profile, request);

    if (!survey || egress->installer)
        profile = survey ? survey->installer : NULL;
    if (!profile)
        request->profile = NO_PROFILE;
    return profile && profile->network ? profile->network : &nothing_allowed;
}

static int begin_record(struct egress *egress, const struct network_settings *network, struct error *err)
{
    int journal_fd = journal_create(network, err);

    if (journal_fd < 0)
        return -1;
    egress->current = xmalloc(sizeof(*egress->current));
    *egress->current = (struct record){settings_hold(egress->launcher->settings), network, journal_fd, {0}};
    STAILQ_INSERT_TAIL(&egress->records, egress->current, link);
    return 0;
}

static void drop_ended_records(struct egress *egress)
{
    for (struct record *record; (record = STAILQ_FIRST(&egress->records)) != egress->current;) {
        STAILQ_REMOVE_HEAD(&egress->records, link);
        fd_close(&record->journal_fd);
        settings_release(&record->settings);
        free(record);
    }
}

static int hand_over_connections(struct egress *egress, struct error *err)
{
    CLEANUP(fd_list_close) struct fd_list pipes = {0};

    if (!egress->sandbox->tunnel)
        return hand_over(egress, "listener", *egress->sandbox->proxy_port, err);
    if (tunnel_open(egress->sandbox->tunnel, &pipes, err) < 0 ||
        hand_over(egress, "from_job", pipes.fds[TUNNEL_FROM_JOB], err) < 0)
        return -1;
    return hand_over(egress, "to_job", pipes.fds[TUNNEL_TO_JOB], err);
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

    if (begin_record(egress, find_network(egress, &request), err) < 0 ||
        launcher_ask(egress->launcher, &request, NULL, &reply, &fds, err) < 0)
        return error_prefix(err, "start the network proxy");
    egress->proxy = reply.handle;
    egress->control = link_new(egress->loop, fds.fds[0], &options);
    if (hand_over(egress, "journal", egress->current->journal_fd, err) < 0)
        return -1;
    return hand_over_connections(egress, err);
}

static void on_first_connection(void *context)
{
    struct egress *egress = context;
    struct error err;

    if (egress->first_connection)
        watch_pause(egress->first_connection, true);
    if (start_proxy(egress, &err) < 0)
        SANDBOX_TELL(egress->sandbox, on_failure, &err);
}

static void await_connection(struct egress *egress)
{
    if (egress->sandbox->tunnel)
        tunnel_await(egress->sandbox->tunnel, on_first_connection, egress);
    else if (egress->first_connection)
        watch_pause(egress->first_connection, false);
    else
        egress->first_connection =
            watch_new(egress->loop, *egress->sandbox->proxy_port, EV_READ, on_first_connection, egress);
}

bool egress_is_possible(const struct sandbox *sandbox)
{
    return sandbox->proxy_port || sandbox->tunnel;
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
    };
    await_connection(egress);
    STAILQ_INIT(&egress->records);
    LIST_INSERT_HEAD(&launcher->egresses, egress, link);
    return egress;
}

void egress_forbid(struct sandbox *sandbox)
{
    if (sandbox->proxy_port)
        fd_close(sandbox->proxy_port);
    if (sandbox->tunnel)
        tunnel_forbid(sandbox->tunnel);
    sandbox->proxy_port = NULL;
    sandbox->tunnel = NULL;
}

static void stop_proxy(struct egress *egress)
{
    link_delete(egress->control); /* which ends it too, should it be out of a signal's reach */
    egress->ended_cpu_us += launcher_stop(egress->launcher, egress->proxy);
    if (egress->sandbox->tunnel) {
        tunnel_await(egress->sandbox->tunnel, NULL, NULL);
        tunnel_close(egress->sandbox->tunnel);
    }
    egress->control = NULL;
    egress->proxy = 0;
    egress->current = NULL;
}

static bool is_outdated(const struct egress *egress)
{
    const struct network_settings *network = find_network(egress, &(struct launcher_request){0});
    AUTO_JSON json_t *before = fields_write(network_fields, egress->current->network, json_object());
    AUTO_JSON json_t *now = fields_write(network_fields, network, json_object());

    return !json_equal(before, now) ||
           egress->current->settings->upstream_generation != egress->launcher->settings->upstream_generation;
}

/* The next connection starts another proxy: only the launcher may tell one what is allowed. */
void egress_follow_reload(struct launcher_client *launcher)
{
    struct egress *egress;

    LIST_FOREACH (egress, &launcher->egresses, link)
        if (egress->sandbox->is_workspace && egress->current && is_outdated(egress)) {
            stop_proxy(egress);
            await_connection(egress);
        }
}

bool egress_has_news(const struct egress *egress)
{
    const struct record *record;

    if (!egress)
        return false;
    STAILQ_FOREACH(record, &egress->records, link)
    if (journal_has_news(record->journal_fd, record->network))
        return true;
    return false;
}

static void report(const struct egress *egress, struct result *result)
{
    const struct record *record;

    if (!result->egress.items)
        result->egress.items = arena_allocate(&result->memory, 0); /* [], since the job had a network */
    STAILQ_FOREACH(record, &egress->records, link)
    journal_report(record->journal_fd, record->network, result, &egress->sandbox->denials);
    /* These come from the runner, which saw the job try to go round the proxy. */
    FOR_EACH (denial, egress->sandbox->denials)
        if (denial->kind == DENIAL_HOST)
            denial_explain(denial, NO_DIRECT_WAY);
}

/* A running proxy's own figure counts until the launcher has measured it. */
static int64_t charge_cpu(struct egress *egress)
{
    int64_t used_us =
        egress->ended_cpu_us + (egress->current ? journal_cpu_us(egress->current->journal_fd) : 0);
    int64_t due_us = MAX(used_us - egress->charged_cpu_us, 0);

    egress->charged_cpu_us += due_us;
    return due_us;
}

int64_t egress_take(struct egress *egress, struct result *result)
{
    if (!egress)
        return 0;
    report(egress, result);
    drop_ended_records(egress);
    return charge_cpu(egress);
}

int64_t egress_close(struct egress *egress, struct result *result)
{
    if (!egress)
        return 0;
    stop_proxy(egress);
    if (result)
        report(egress, result);
    drop_ended_records(egress);

    int64_t cpu_us = charge_cpu(egress);
    LIST_REMOVE(egress, link);
    watch_free(egress->first_connection);
    free(egress->profile);
    free(egress);
    return cpu_us;
}
