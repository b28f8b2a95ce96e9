#include "executor/backends/native/zygote.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/landlock.h"
#include "common/process.h"
#include "executor/launcher/filter.h"
#include "executor/launcher/launch.h"

enum {
    LOG_CAP = 16 * 1024,
    SHOWN_LOG_SIZE = 600
};

static const struct {
    const char *name;
    enum layer layer;
} layer_names[] = {
    {"seccomp", LAYER_SECCOMP}, {"landlock", LAYER_LANDLOCK}, {"cgroups", LAYER_CGROUPS},
    {"network", LAYER_NETWORK}, {"pid", LAYER_PID},           {"root", LAYER_ROOT},
    {"uid", LAYER_UID},
};

static uint32_t find_missing_layers(const struct template_spec *spec)
{
    uint32_t missing = 0;

    for (size_t i = 0; i < COUNT_OF(layer_names); i++)
        if (texts_contain(spec->profile->disable, layer_names[i].name))
            missing |= layer_names[i].layer;
    if (landlock_version() == 0)
        missing |= LAYER_LANDLOCK;
    if (spec->cgroups->count == 0)
        missing |= LAYER_CGROUPS;
    if (!launch_has_spare_uids())
        missing |= LAYER_UID;
    return missing;
}

static void choose_protections(struct zygote *zygote, const struct template_spec *spec)
{
    static const struct cgroup_tree no_cgroups;
    uint32_t missing = find_missing_layers(spec);

    zygote->request.missing_layers = missing;
    zygote->cgroups = missing & LAYER_CGROUPS ? &no_cgroups : spec->cgroups;
    for (size_t i = 0; i < COUNT_OF(layer_names); i++)
        if (missing & layer_names[i].layer)
            missing_add(&zygote->missing, layer_names[i].name);
    if (!(missing & LAYER_CGROUPS))
        missing_add_controllers(&zygote->missing, zygote->cgroups);
    if (!zygote->cgroups->of[CGROUP_PIDS])
        zygote->request.processes = (uint32_t)zygote->limits.processes;
}

/* As pid 1 of its namespace it takes every sandbox with it, and the wait ends only when they are gone. */
static void stop_process(struct zygote *zygote)
{
    process_kill(&zygote->pid);
    watch_free(zygote->readable);
    watch_free(zygote->writable);
    watch_free(zygote->log_readable);
    zygote->readable = zygote->writable = zygote->log_readable = NULL;
    fd_close(&zygote->socket_fd);
    fd_close(&zygote->log_fd);
}

static void report_gone(struct zygote *zygote, struct zygote_child *child, const struct error *failure)
{
    struct zygote_report gone = {.serial = child->serial, .event = ZYGOTE_SANDBOX_GONE};

    TAILQ_REMOVE(&zygote->children, child, siblings);
    fd_list_close(&child->fds);
    child->on_report(child, &gone, failure);
}

static void free_if_unused(struct zygote *zygote)
{
    const struct zygote_child *child;

    if (!zygote->retired || zygote->reporting)
        return;
    TAILQ_FOREACH (child, &zygote->children, siblings)
        if (!child->abandoned)
            return;
    stop_process(zygote);
    while (!TAILQ_EMPTY(&zygote->children))
        report_gone(zygote, TAILQ_FIRST(&zygote->children), NULL);
    resource_cache_release(&zygote->cache);
    buffer_release(&zygote->log);
    free(zygote);
}

void zygote_retire(struct sandbox_template *template)
{
    struct zygote *zygote = (struct zygote *)template;

    zygote->retired = true;
    free_if_unused(zygote);
}

void zygote_abandon(struct zygote_child *child)
{
    child->abandoned = true;
    free_if_unused(child->zygote);
}

static void on_log(void *context)
{
    struct zygote *zygote = context;
    char chunk[LOG_CAP];
    ssize_t count = read(zygote->log_fd, chunk, sizeof(chunk));

    if (count > 0)
        buffer_append(&zygote->log, chunk, (size_t)count);
    else if (count == 0)
        watch_pause(zygote->log_readable, true);
}

static void handle_death(struct zygote *zygote)
{
    on_log(zygote);
    stop_process(zygote);

    struct bytes log = buffer_bytes(&zygote->log);
    while (log.length > 0 && log.data[log.length - 1] == '\n')
        log.length--;
    size_t skipped = log.length > SHOWN_LOG_SIZE ? log.length - SHOWN_LOG_SIZE : 0;
    error_format(&zygote->failure, 0, "the warm interpreter ended%s%.*s", log.length ? ": " : "",
                 (int)(log.length - skipped), log.data + skipped);
    zygote->first_unsent = NULL;
    while (!TAILQ_EMPTY(&zygote->children))
        report_gone(zygote, TAILQ_FIRST(&zygote->children), &zygote->failure);
}

static void pass_on(struct zygote *zygote, const struct zygote_report *report)
{
    struct zygote_child *child;

    TAILQ_FOREACH (child, &zygote->children, siblings)
        if (child->serial == report->serial)
            break;
    if (child && report->event == ZYGOTE_SANDBOX_GONE)
        report_gone(zygote, child, NULL);
    else if (child)
        child->on_report(child, report, NULL);
}

static void on_readable(void *context)
{
    struct zygote *zygote = context;
    struct zygote_report report;
    ssize_t size = io_receive(zygote->socket_fd, &report, sizeof(report), NULL);

    if (size < 0 && errno == EAGAIN)
        return;
    zygote->reporting = true;
    if (size == (ssize_t)sizeof(report))
        pass_on(zygote, &report);
    else
        handle_death(zygote);
    zygote->reporting = false;
    free_if_unused(zygote);
}

static void send_requests(void *context)
{
    struct zygote *zygote = context;
    struct iovec piece = {&zygote->request, sizeof(zygote->request)};

    watch_free(zygote->writable);
    zygote->writable = NULL;
    for (struct zygote_child *child; (child = zygote->first_unsent);) {
        zygote->request.serial = child->serial;
        zygote->request.uid = child->uid;
        zygote->request.borrows_network = child->borrows_network;
        if (io_send(zygote->socket_fd, &piece, 1, &child->fds) < 0) {
            if (errno == EAGAIN)
                zygote->writable =
                    watch_new(zygote->loop, zygote->socket_fd, EV_WRITE, send_requests, zygote);
            else
                shutdown(zygote->socket_fd, SHUT_RDWR); /* shows as its death */
            return;
        }
        fd_list_close(&child->fds);
        zygote->first_unsent = TAILQ_NEXT(child, siblings);
    }
}

/* Chance is enough: two jobs with one uid share only per-user quotas, such as pipe memory. */
uint32_t zygote_pick_uid(const struct zygote *zygote)
{
    return zygote->request.missing_layers & LAYER_UID ? 0 : 1 + randombytes_uniform(ZYGOTE_UID_COUNT - 1);
}

int zygote_spawn(struct zygote *zygote, struct zygote_child *child, struct error *err)
{
    if (zygote->pid == 0) {
        *err = zygote->failure;
        return -1;
    }
    child->zygote = zygote;
    child->serial = ++zygote->last_serial;
    TAILQ_INSERT_TAIL(&zygote->children, child, siblings);
    if (!zygote->first_unsent)
        zygote->first_unsent = child;
    send_requests(zygote);
    return 0;
}

static int start_process(struct zygote *zygote, struct launch_request *request, struct error *err)
{
    int sockets[2];
    int log[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) < 0)
        return error_system(err, "socketpair");
    AUTO_CLOSE int far_socket = sockets[1];
    zygote->socket_fd = sockets[0];
    if (pipe2(log, O_CLOEXEC) < 0)
        return error_system(err, "pipe");
    AUTO_CLOSE int far_log = log[1];
    zygote->log_fd = log[0];

    request->socket_fd = far_socket;
    request->log_fd = far_log;
    zygote->pid = launch_zygote(request, err);
    if (zygote->pid < 0 || io_write_all(zygote->socket_fd, bytes_of("."), err) < 0 ||
        io_set_nonblocking(zygote->socket_fd, err) < 0 || io_set_nonblocking(zygote->log_fd, err) < 0)
        return -1;
    zygote->readable = watch_new(zygote->loop, zygote->socket_fd, EV_READ, on_readable, zygote);
    zygote->log_readable = watch_new(zygote->loop, zygote->log_fd, EV_READ, on_log, zygote);
    return 0;
}

static int start(struct zygote *zygote, const struct template_spec *spec, struct error *err)
{
    CLEANUP(host_python_release) struct host_python python = {0};
    CLEANUP(root_plan_release) struct root_plan plan = {0};
    struct spawn_request *request = &zygote->request;
    const struct network_settings *network = spec->profile->network;
    struct filter_options filter = {.notify = true, .tcp = network != NULL};

    if (host_python_find(spec->profile->python, &python, err) < 0 ||
        root_plan_make(&plan, &python, &zygote->limits, request->missing_layers & LAYER_ROOT, err) < 0 ||
        root_plan_extend(&plan, network, spec->packages, err) < 0)
        return -1;
    request->has_proxy = filter.tcp;
    /* Without a user of its own, a job owns the namespace's /proc files, and could leave a mode on them. */
    request->lends_network =
        !filter.tcp && !(request->missing_layers & (LAYER_SECCOMP | LAYER_NETWORK | LAYER_PID | LAYER_UID));
    request->scratch = plan.scratch;
    snprintf(request->interpreter, sizeof(request->interpreter), "%s", python.path);
    snprintf(request->loader, sizeof(request->loader), "%s", python.loader);

    struct launch_request launch = {&plan, python.path, spec->preload, request->missing_layers,
                                    -1,    -1,          filter.tcp};
    /* The filters are compiled while the interpreter starts. */
    if (start_process(zygote, &launch, err) < 0 || filter_build_job(&filter, &request->filter, err) < 0)
        return -1;
    return filter_build_init(&zygote->init_setup.filter, err);
}

struct sandbox_template *zygote_new(const struct backend *backend, const struct template_spec *spec,
                                    struct error *err)
{
    struct zygote *zygote = xcalloc(1, sizeof(*zygote));

    (void)backend;
    zygote->loop = spec->loop;
    zygote->limits = job_limits_of(&spec->profile->limits);
    zygote->socket_fd = zygote->log_fd = -1;
    zygote->log.cap = LOG_CAP;
    TAILQ_INIT(&zygote->children);
    resource_cache_init(&zygote->cache, spec->loop);
    choose_protections(zygote, spec);
    if (start(zygote, spec, err) < 0) {
        zygote_retire((struct sandbox_template *)zygote);
        return NULL;
    }
    return (struct sandbox_template *)zygote;
}
