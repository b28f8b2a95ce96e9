#include "executor/backends/native/zygote.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/landlock.h"
#include "executor/backends/native/native.h"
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

static const char *const controller_names[CGROUP_CONTROLLER_COUNT] = {
    [CGROUP_MEMORY] = "cgroup-memory",
    [CGROUP_PIDS] = "cgroup-pids",
    [CGROUP_CPU] = "cgroup-cpu",
    [CGROUP_CPUACCT] = "cgroup-cpuacct",
};

static uint32_t find_missing_layers(const struct template_spec *spec)
{
    uint32_t missing = 0;
    size_t index;
    json_t *name;

    json_array_foreach (json_object_get(spec->profile, "disable"), index, name)
        for (size_t i = 0; i < COUNT_OF(layer_names); i++)
            if (strcmp(json_string_value(name), layer_names[i].name) == 0)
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
    zygote->missing = json_array();
    for (size_t i = 0; i < COUNT_OF(layer_names); i++)
        if (missing & layer_names[i].layer)
            json_array_append_new(zygote->missing, json_string(layer_names[i].name));
    for (size_t i = 0; i < CGROUP_CONTROLLER_COUNT && !(missing & LAYER_CGROUPS); i++)
        if (!zygote->cgroups->of[i])
            json_array_append_new(zygote->missing, json_string(controller_names[i]));
    if (!zygote->cgroups->of[CGROUP_PIDS])
        zygote->request.processes = (uint32_t)zygote->limits.processes;
}

static void free_event(struct event **event)
{
    if (*event)
        event_free(*event);
    *event = NULL;
}

/* As pid 1 of its namespace it takes every sandbox with it, and the wait ends only when they are gone. */
static void stop_process(struct zygote *zygote)
{
    if (zygote->pid > 0) {
        kill(zygote->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(zygote->pid, NULL, 0));
    }
    zygote->pid = 0;
    free_event(&zygote->readable);
    free_event(&zygote->writable);
    free_event(&zygote->log_readable);
    fd_close(&zygote->socket_fd);
    fd_close(&zygote->log_fd);
}

static void dismiss(struct zygote *zygote, struct zygote_child *child, const struct error *failure)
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
        dismiss(zygote, TAILQ_FIRST(&zygote->children), NULL);
    berths_release(&zygote->berths);
    buffer_release(&zygote->log);
    json_decref(zygote->missing);
    free(zygote);
}

void zygote_retire(struct zygote *zygote)
{
    zygote->retired = true;
    free_if_unused(zygote);
}

void zygote_abandon(struct zygote_child *child)
{
    child->abandoned = true;
    free_if_unused(child->zygote);
}

static void on_log(evutil_socket_t fd, short events, void *context)
{
    struct zygote *zygote = context;
    char chunk[LOG_CAP];
    ssize_t count = read(fd, chunk, sizeof(chunk));

    (void)events;
    if (count > 0)
        buffer_append(&zygote->log, chunk, (size_t)count);
    else if (count == 0)
        event_del(zygote->log_readable);
}

static void handle_death(struct zygote *zygote)
{
    on_log(zygote->log_fd, EV_READ, zygote);
    stop_process(zygote);

    struct bytes log = buffer_bytes(&zygote->log);
    while (log.length > 0 && log.data[log.length - 1] == '\n')
        log.length--;
    size_t skipped = log.length > SHOWN_LOG_SIZE ? log.length - SHOWN_LOG_SIZE : 0;
    error_format(&zygote->failure, 0, "the warm interpreter ended%s%.*s", log.length ? ": " : "",
                 (int)(log.length - skipped), log.data + skipped);
    zygote->first_unsent = NULL;
    while (!TAILQ_EMPTY(&zygote->children))
        dismiss(zygote, TAILQ_FIRST(&zygote->children), &zygote->failure);
}

static void pass_on(struct zygote *zygote, const struct zygote_report *report)
{
    struct zygote_child *child;

    TAILQ_FOREACH (child, &zygote->children, siblings)
        if (child->serial == report->serial)
            break;
    if (child && report->event == ZYGOTE_SANDBOX_GONE)
        dismiss(zygote, child, NULL);
    else if (child)
        child->on_report(child, report, NULL);
}

static void on_readable(evutil_socket_t fd, short events, void *context)
{
    struct zygote *zygote = context;
    struct zygote_report report;
    ssize_t size = io_receive(fd, &report, sizeof(report), NULL);

    (void)events;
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

static void send_requests(evutil_socket_t fd, short events, void *context)
{
    struct zygote *zygote = context;
    struct iovec piece = {&zygote->request, sizeof(zygote->request)};

    (void)events;
    for (struct zygote_child *child; (child = zygote->first_unsent);) {
        zygote->request.serial = child->serial;
        zygote->request.uid = child->uid;
        zygote->request.borrows_network = child->borrows_network;
        if (io_send(fd, &piece, 1, &child->fds) < 0) {
            if (errno == EAGAIN)
                event_add(zygote->writable, NULL);
            else
                shutdown(fd, SHUT_RDWR); /* shows as its death */
            return;
        }
        fd_list_close(&child->fds);
        zygote->first_unsent = TAILQ_NEXT(child, siblings);
    }
}

uint32_t zygote_pick_uid(const struct zygote *zygote)
{
    uint32_t random = 0;

    if (zygote->request.missing_layers & LAYER_UID)
        return 0;
    /* Chance is enough: two jobs with one uid share only the kernel's per-user quotas, such as pipe memory.
     */
    if (getrandom(&random, sizeof(random), 0) < 0)
        random = (uint32_t)zygote->last_serial;
    return 1 + random % (ZYGOTE_UID_COUNT - 1);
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
    send_requests(zygote->socket_fd, EV_WRITE, zygote);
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
    zygote->readable = event_new(zygote->loop, zygote->socket_fd, EV_READ | EV_PERSIST, on_readable, zygote);
    zygote->writable = event_new(zygote->loop, zygote->socket_fd, EV_WRITE, send_requests, zygote);
    zygote->log_readable = event_new(zygote->loop, zygote->log_fd, EV_READ | EV_PERSIST, on_log, zygote);
    event_add(zygote->readable, NULL);
    event_add(zygote->log_readable, NULL);
    return 0;
}

static int start(struct zygote *zygote, const struct template_spec *spec, struct error *err)
{
    CLEANUP(interpreter_release) struct interpreter python = {0};
    CLEANUP(root_plan_release) struct root_plan plan = {0};
    struct spawn_request *request = &zygote->request;
    const json_t *network = json_object_get(spec->profile, "network");
    struct filter_options filter = {.notify = true, .tcp = json_is_object(network)};

    if (interpreter_find(json_get_string(spec->profile, "python"), &python, err) < 0 ||
        root_plan_make(&plan, &python, &zygote->limits, request->missing_layers & LAYER_ROOT, err) < 0 ||
        root_plan_extend(&plan, network, spec->packages, err) < 0)
        return -1;
    request->has_proxy = filter.tcp;
    /* Without a user of its own, a job owns the namespace's files in /proc, and could leave a mode on them.
     */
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

struct zygote *zygote_new(const struct template_spec *spec, struct error *err)
{
    struct zygote *zygote = xcalloc(1, sizeof(*zygote));

    zygote->template.backend = &native_backend;
    zygote->loop = spec->loop;
    zygote->limits = limits_from_json(json_object_get(spec->profile, "limits"));
    zygote->socket_fd = zygote->log_fd = -1;
    zygote->log.cap = LOG_CAP;
    TAILQ_INIT(&zygote->children);
    berths_init(&zygote->berths, spec->loop);
    choose_protections(zygote, spec);
    if (start(zygote, spec, err) < 0) {
        zygote_retire(zygote);
        return NULL;
    }
    return zygote;
}
