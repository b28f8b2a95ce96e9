#include "executor/backends/native/zygote.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "config/schema.h"
#include "executor/sandbox/filter.h"

enum {
    LOG_CAP = 16 * 1024,
    SHOWN_LOG_SIZE = 600,
    EXIT_TIME_US = 100 * US_PER_MS,
};

static void list_missing(struct zygote *zygote)
{
    for (size_t i = 0; layer_names[i]; i++)
        if (zygote->facts.missing_layers >> i & 1)
            missing_add(&zygote->missing, layer_names[i]);
    if (!(zygote->facts.missing_layers & LAYER_CGROUPS))
        missing_add_controllers(&zygote->missing, &zygote->facts);
}

/* As pid 1 of its namespace it takes every sandbox with it, and the wait ends only when they are gone. */
static void stop_process(struct zygote *zygote)
{
    launcher_stop(zygote->launcher, zygote->handle);
    zygote->handle = 0;
    watch_free(zygote->readable);
    watch_free(zygote->log_readable);
    zygote->readable = zygote->log_readable = NULL;
    fd_close(&zygote->socket_fd);
    fd_close(&zygote->log_fd);
}

static void report_gone(struct zygote *zygote, struct zygote_child *child, const struct error *failure)
{
    struct zygote_report gone = {.serial = child->serial, .event = ZYGOTE_SANDBOX_GONE};

    TAILQ_REMOVE(&zygote->children, child, siblings);
    child->on_report(child, &gone, failure);
}

static void free_ended(void *context)
{
    struct zygote *zygote = context;

    stop_process(zygote);
    while (!TAILQ_EMPTY(&zygote->children))
        report_gone(zygote, TAILQ_FIRST(&zygote->children), NULL);
    LIST_REMOVE(zygote, ending_siblings);
    timer_free(zygote->ending);
    resource_cache_release(&zygote->cache);
    buffer_release(&zygote->log);
    free(zygote);
}

void zygote_free_ending(struct launcher_client *launcher)
{
    for (struct zygote *zygote = LIST_FIRST(&launcher->ending_zygotes), *next; zygote; zygote = next) {
        next = LIST_NEXT(zygote, ending_siblings);
        free_ended(zygote);
    }
}

/* Its exit takes many milliseconds, for which the launcher, and so this process, would otherwise wait. */
static void free_if_unused(struct zygote *zygote)
{
    const struct zygote_child *child;

    if (!zygote->retired || zygote->reporting || zygote->ending)
        return;
    TAILQ_FOREACH (child, &zygote->children, siblings)
        if (!child->abandoned)
            return;
    if (zygote->handle) {
        watch_pause(zygote->readable, true);
        shutdown(zygote->socket_fd, SHUT_WR);
    }
    LIST_INSERT_HEAD(&zygote->launcher->ending_zygotes, zygote, ending_siblings);
    zygote->ending = timer_new(zygote->loop, free_ended, zygote);
    timer_start(zygote->ending, EXIT_TIME_US);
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

int zygote_spawn(struct zygote *zygote, struct zygote_child *child, struct sandbox_resources *resources,
                 struct fd_list *fds, struct error *err)
{
    AUTO_CLOSE int network_fd = fd_take(&resources->network_fd);
    struct fd_list given = {{network_fd}, network_fd >= 0};
    struct launcher_reply reply;

    if (zygote->handle == 0) {
        *err = zygote->failure;
        return -1;
    }
    if (sandbox_handle_start(&resources->handle, zygote->handle, &given, &reply, fds, err) < 0)
        return -1;
    resources->handle.memory_bytes = zygote->limits.memory_bytes;
    child->zygote = zygote;
    child->serial = reply.serial;
    TAILQ_INSERT_TAIL(&zygote->children, child, siblings);
    /* If init is gone already, the zygote reports why. */
    zygote->init_setup.uid = reply.uid;
    io_send(fds->fds[NATIVE_FD_INIT], &(struct iovec){&zygote->init_setup, sizeof(zygote->init_setup)}, 1,
            NULL);
    return 0;
}

/* The filters are compiled while the interpreter starts. */
static int send_filter(struct zygote *zygote, struct error *err)
{
    const struct filter_options options = {.notify = true,
                                           .tcp = zygote->has_proxy,
                                           .workspace = zygote->is_workspace,
                                           .has_memory_cgroup = zygote->facts.has_controller[CGROUP_MEMORY],
                                           .rations_sockets = true};
    AUTO_FREE struct job_filters *filters = xcalloc(1, sizeof(*filters));

    if (filter_build_job(&options, &filters->main, err) < 0 ||
        (zygote->is_workspace && filter_build_kill_guard(JOB_PID, &filters->kill_guard, err) < 0))
        return -1;
    /* If the zygote is gone already, its log says why. */
    io_send(zygote->socket_fd, &(struct iovec){filters, sizeof(*filters)}, 1, NULL);
    zygote->init_setup.takes_calls = zygote->is_workspace && !(zygote->facts.missing_layers & LAYER_SECCOMP);
    return filter_build_init(zygote->init_setup.takes_calls, &zygote->init_setup.filter, err);
}

struct sandbox_template *zygote_new(const struct template_spec *spec, struct error *err)
{
    struct launcher_request request;
    struct launcher_reply reply;
    struct fd_list fds = {0};
    const struct profile *profile = template_describe(spec, &request, err);

    if (!profile || launcher_ask(spec->launcher, &request, NULL, &reply, &fds, err) < 0)
        return NULL;

    struct zygote *zygote = xcalloc(1, sizeof(*zygote));
    zygote->loop = spec->loop;
    zygote->launcher = spec->launcher;
    zygote->facts = reply.facts;
    zygote->has_proxy = profile->network != NULL;
    zygote->is_workspace = profile->workspace;
    zygote->limits = job_limits_of(&profile->limits);
    zygote->handle = reply.handle;
    zygote->socket_fd = fds.fds[TEMPLATE_FD_ZYGOTE];
    zygote->log_fd = fds.fds[TEMPLATE_FD_LOG];
    zygote->readable = watch_new(zygote->loop, zygote->socket_fd, EV_READ, on_readable, zygote);
    zygote->log_readable = watch_new(zygote->loop, zygote->log_fd, EV_READ, on_log, zygote);
    zygote->log.cap = LOG_CAP;
    TAILQ_INIT(&zygote->children);
    resource_cache_init(&zygote->cache, spec->loop);
    list_missing(zygote);
    if (send_filter(zygote, err) < 0) {
        zygote_retire((struct sandbox_template *)zygote);
        return NULL;
    }
    return (struct sandbox_template *)zygote;
}
