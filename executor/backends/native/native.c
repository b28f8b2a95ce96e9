/* The default back end: forks of a warm interpreter, jailed by the host's kernel. See guest/jail/spec.h. */
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "executor/backends/native/call_reports.h"
#include "executor/backends/native/channel.h"
#include "executor/backends/native/zygote.h"
#include "executor/backends/program.h"
#include "executor/backends/registry.h"
#include "executor/backends/seccomp_notify.h"

enum {
    OUTPUT_READ_SIZE = 64 * 1024,
    EARLY_OUTPUT_CAP = 16 * 1024,
};

/* A descriptor that is read as input arrives. */
struct input {
    int fd;
    struct watch *watch;
};

/* Freed once its owner has destroyed it and the zygote has said that it is gone, in either order. */
struct native_sandbox {
    struct sandbox base;
    struct zygote_child child;
    struct event_base *loop;
    struct sandbox_resources resources;
    bool has_memory_controller;
    bool lends_network;
    size_t report_fd_count; /* that the jail's report must bring */
    struct channel *channel;
    struct input init;
    struct input outputs[STREAM_COUNT];
    struct input seccomp;
    struct call_reports *call_reports;  /* in a workspace, in place of a watch on `seccomp` */
    struct socket_counts socket_counts; /* in a workspace */
    int proxy_fd;
    struct cgroup_usage final_usage; /* from wait, for hosts without cgroups */
    struct message *ready;           /* held back until init is confined too */
    bool jailed;
    bool runner_has_spoken;
    struct buffer early_output; /* of a workspace before that: why an image's interpreter did not start */
    bool init_confined;
    bool exited;
    int exit_status;
    bool destroyed;
    bool gone;
};

static void input_watch(struct native_sandbox *sandbox, struct input *input, loop_callback *callback)
{
    input->watch = watch_new(sandbox->loop, input->fd, EV_READ, callback, sandbox);
}

static void input_close(struct input *input)
{
    watch_free(input->watch);
    input->watch = NULL;
    fd_close(&input->fd);
}

static void free_if_finished(struct native_sandbox *sandbox)
{
    if (!sandbox->destroyed || !sandbox->gone)
        return;
    input_close(&sandbox->seccomp);
    fd_close(&sandbox->proxy_fd);
    sandbox_resources_remove(&sandbox->resources);
    denials_clear(&sandbox->base.denials);
    programs_clear(&sandbox->base.programs);
    buffer_release(&sandbox->early_output);
    message_delete(sandbox->ready);
    free(sandbox);
}

static void destroy(struct sandbox *base)
{
    struct native_sandbox *sandbox = (struct native_sandbox *)base;

    call_reports_delete(sandbox->call_reports);
    fd_close(&sandbox->socket_counts.protocols_fd);
    fd_close(&sandbox->socket_counts.sockstat_fd);
    input_close(&sandbox->init); /* init exits, and the kernel kills the rest */
    channel_delete(sandbox->channel);
    for (size_t i = 0; i < STREAM_COUNT; i++)
        input_close(&sandbox->outputs[i]);
    /* This stays open until then, so that a call held as fatal never returns to the job. */
    if (sandbox->seccomp.watch)
        watch_pause(sandbox->seccomp.watch, true);
    sandbox->destroyed = true;
    if (sandbox->gone)
        free_if_finished(sandbox);
    else
        zygote_abandon(&sandbox->child);
}

/* The number of bytes delivered. */
static size_t read_output(struct native_sandbox *sandbox, enum stream stream)
{
    struct input *output = &sandbox->outputs[stream];
    char chunk[OUTPUT_READ_SIZE];
    ssize_t count = read(output->fd, chunk, sizeof(chunk));

    if (count == 0)
        input_close(output);
    if (count <= 0)
        return 0;
    if (sandbox->base.is_workspace && !sandbox->runner_has_spoken)
        buffer_append(&sandbox->early_output, chunk, (size_t)count);
    SANDBOX_TELL(&sandbox->base, on_output, stream, (struct bytes){chunk, (size_t)count});
    return (size_t)count;
}

static void on_stdout(void *context)
{
    read_output(context, STREAM_STDOUT);
}

static void on_stderr(void *context)
{
    read_output(context, STREAM_STDERR);
}

/* Only what is there now: a process that is still writing must not keep the executor here. */
static void drain(struct sandbox *base)
{
    struct native_sandbox *sandbox = (struct native_sandbox *)base;

    for (size_t i = 0; i < STREAM_COUNT; i++) {
        int waiting = 0;
        size_t count = 1;

        if (sandbox->outputs[i].fd >= 0)
            ioctl(sandbox->outputs[i].fd, FIONREAD, &waiting);
        for (size_t done = 0; done < (size_t)waiting && count > 0; done += count)
            count = read_output(sandbox, (enum stream)i);
    }
}

static void on_refusal(void *context)
{
    struct native_sandbox *sandbox = context;

    if (!seccomp_notify_answer(&sandbox->base, sandbox->seccomp.fd))
        input_close(&sandbox->seccomp);
}

static void announce_if_ready(struct native_sandbox *sandbox)
{
    if (!sandbox->ready || !sandbox->init_confined)
        return;
    AUTO_MESSAGE struct message *ready = sandbox->ready;
    sandbox->ready = NULL;
    SANDBOX_TELL(&sandbox->base, on_message, ready);
}

static void on_init_answer(void *context)
{
    struct native_sandbox *sandbox = context;
    char reads_memory = 0;

    watch_pause(sandbox->init.watch, true);
    /* If init died instead, the zygote reports the sandbox as gone. */
    sandbox->init_confined = read(sandbox->init.fd, &reads_memory, 1) == 1;
    sandbox->base.programs.is_kept = reads_memory;
    if (sandbox->base.is_workspace && !reads_memory)
        missing_add(&sandbox->base.missing, PROGRAM_RECORD);
    if (sandbox->base.is_workspace && sandbox->init_confined && sandbox->seccomp.fd >= 0)
        sandbox->call_reports = call_reports_new(sandbox->loop, &sandbox->base, sandbox->init.fd,
                                                 sandbox->seccomp.fd, sandbox->socket_counts);
    announce_if_ready(sandbox);
}

static void listen_for_calls(struct native_sandbox *sandbox, int listener_fd)
{
    char byte = 0;

    sandbox->seccomp.fd = listener_fd;
    /* If init does not get it, it never answers, and the sandbox is never used. */
    if (sandbox->base.is_workspace)
        io_send(sandbox->init.fd, &(struct iovec){&byte, 1}, 1, &(struct fd_list){{listener_fd}, 1});
    else
        input_watch(sandbox, &sandbox->seccomp, on_refusal);
}

/* The first message comes from jail.c, before any of the interpreter's code has run in the process. */
static void take_jail_report(struct native_sandbox *sandbox, struct message *message)
{
    struct bytes detail = message_part(message, 0);
    struct error err;

    if (!message_is(message, "jailed")) {
        error_format(&err, 0, "cannot build the sandbox (`lockgate doctor` gives the fix): %.*s",
                     (int)detail.length, detail.data);
        SANDBOX_TELL(&sandbox->base, on_failure, &err);
        return;
    }
    if (message->fds.count < sandbox->report_fd_count) {
        error_format(&err, 0, "the executor has too many open files (raise RLIMIT_NOFILE)");
        SANDBOX_TELL(&sandbox->base, on_failure, &err);
        return;
    }
    sandbox->jailed = true;
    size_t taken = 0;
    if (sandbox->base.proxy_port && message->fds.count > 0)
        sandbox->proxy_fd = fd_take(&message->fds.fds[taken++]);
    if (sandbox->lends_network && message->fds.count > taken)
        sandbox->resources.network_fd = fd_take(&message->fds.fds[taken++]);
    if (sandbox->base.is_workspace && message->fds.count > taken + 1) {
        sandbox->socket_counts.protocols_fd = fd_take(&message->fds.fds[taken++]);
        sandbox->socket_counts.sockstat_fd = fd_take(&message->fds.fds[taken++]);
    }
    if (message->fds.count > taken)
        listen_for_calls(sandbox, fd_take(&message->fds.fds[taken]));
}

static void on_channel_message(void *context, struct message *received)
{
    struct native_sandbox *sandbox = context;

    /* What started before "ready", such as an image's interpreter, is no job's. */
    if (sandbox->jailed && !sandbox->runner_has_spoken)
        programs_clear(&sandbox->base.programs);
    sandbox->runner_has_spoken = sandbox->jailed;
    if (sandbox->jailed && !sandbox->init_confined && !sandbox->ready) {
        sandbox->ready = received;
        return;
    }
    AUTO_MESSAGE struct message *message = received;
    if (sandbox->jailed)
        SANDBOX_TELL(&sandbox->base, on_message, message);
    else
        take_jail_report(sandbox, message);
}

static void tell_exit(struct native_sandbox *sandbox)
{
    struct error err;

    if (sandbox->base.is_workspace && !sandbox->runner_has_spoken)
        drain(&sandbox->base);
    if (sandbox->runner_has_spoken || sandbox->early_output.length == 0) {
        SANDBOX_TELL(&sandbox->base, on_exit, sandbox->exit_status);
        return;
    }
    program_explain("the workspace's interpreter", &sandbox->early_output, &err);
    SANDBOX_TELL(&sandbox->base, on_failure, &err);
}

/* A job may close every descriptor and carry on; its exit then tells the rest. */
static void on_channel_close(void *context, bool is_malformed)
{
    struct native_sandbox *sandbox = context;

    channel_delete(sandbox->channel);
    sandbox->channel = NULL;
    if (is_malformed)
        SANDBOX_TELL(&sandbox->base, on_violation, FORGERY);
    else if (sandbox->exited)
        tell_exit(sandbox);
}

static void on_report(struct zygote_child *child, const struct zygote_report *report,
                      const struct error *failure)
{
    struct native_sandbox *sandbox =
        (struct native_sandbox *)((char *)child - offsetof(struct native_sandbox, child));
    struct error err;

    sandbox->gone = report->event == ZYGOTE_SANDBOX_GONE;
    if (sandbox->destroyed) {
        /* Only a pid namespace's end proves that no process is left. */
        if (sandbox->gone && !(child->zygote->facts.missing_layers & LAYER_PID))
            resource_cache_return(&child->zygote->cache, &sandbox->resources);
        free_if_finished(sandbox);
    } else if (report->event == ZYGOTE_JOB_EXITED) {
        sandbox->final_usage.cpu_us = report->cpu_us;
        sandbox->final_usage.peak_memory_bytes = report->peak_memory_kib * (int64_t)KIB;
        sandbox->exit_status = report->status;
        sandbox->exited = true;
        /* Its last messages may still be unread. */
        if (sandbox->channel)
            channel_end_input(sandbox->channel);
        else
            tell_exit(sandbox);
    } else if (report->event == ZYGOTE_SPAWN_FAILED) {
        error_format(&err, report->status, "cannot start a sandbox: %s", strerror(report->status));
        SANDBOX_TELL(&sandbox->base, on_failure, &err);
    } else if (failure) {
        SANDBOX_TELL(&sandbox->base, on_failure, failure);
    }
}

static void send_to_runner(struct sandbox *base, json_t *header, const struct bytes *parts, size_t part_count,
                           struct message *owner)
{
    channel_send(((struct native_sandbox *)base)->channel, header, parts, part_count, owner);
}

static size_t backlog(struct sandbox *base)
{
    return channel_backlog(((struct native_sandbox *)base)->channel);
}

static void command_init(struct sandbox *base, enum init_command command)
{
    char byte = (char)command;
    struct iovec piece = {&byte, 1};

    /* If init is gone, so is the job. */
    io_send(((struct native_sandbox *)base)->init.fd, &piece, 1, NULL);
}

static void interrupt(struct sandbox *base)
{
    command_init(base, INIT_INTERRUPT);
}

static void notify(struct sandbox *base)
{
    command_init(base, INIT_NOTIFY);
}

static void pause_all(struct sandbox *base, bool paused)
{
    base->refusal_count = 0;
    command_init(base, paused ? INIT_PAUSE : INIT_RESUME);
}

static int limit_memory(struct sandbox *base, size_t bytes, bool *by_runner, struct error *err)
{
    struct native_sandbox *sandbox = (struct native_sandbox *)base;

    *by_runner = !sandbox->has_memory_controller;
    return sandbox_handle_limit_memory(&sandbox->resources.handle, bytes, err);
}

static struct cgroup_usage read_usage(struct sandbox *base)
{
    struct native_sandbox *sandbox = (struct native_sandbox *)base;
    struct cgroup_usage usage = cgroup_counters_read(&sandbox->resources.handle.counters);

    if (usage.cpu_us == 0)
        usage.cpu_us = sandbox->final_usage.cpu_us;
    if (usage.peak_memory_bytes == 0)
        usage.peak_memory_bytes = sandbox->final_usage.peak_memory_bytes;
    return usage;
}

static const struct sandbox_operations operations = {
    send_to_runner, backlog, drain, interrupt, pause_all, limit_memory, read_usage, destroy, notify,
};

static void connect_sandbox(struct native_sandbox *sandbox, const struct zygote *zygote, struct fd_list *fds)
{
    static const struct channel_listener listener = {on_channel_message, on_channel_close};

    sandbox->init.fd = fd_take(&fds->fds[NATIVE_FD_INIT]);
    sandbox->outputs[STREAM_STDOUT].fd = fd_take(&fds->fds[NATIVE_FD_STDOUT]);
    sandbox->outputs[STREAM_STDERR].fd = fd_take(&fds->fds[NATIVE_FD_STDERR]);
    sandbox->channel = channel_new(sandbox->loop, fd_take(&fds->fds[NATIVE_FD_CHANNEL]), &zygote->limits,
                                   &listener, sandbox);
    input_watch(sandbox, &sandbox->init, on_init_answer);
    input_watch(sandbox, &sandbox->outputs[STREAM_STDOUT], on_stdout);
    input_watch(sandbox, &sandbox->outputs[STREAM_STDERR], on_stderr);
}

static struct sandbox *sandbox_new(struct sandbox_template *template, struct error *err)
{
    struct zygote *zygote = (struct zygote *)template;
    CLEANUP(fd_list_close) struct fd_list fds = {0};
    struct native_sandbox *sandbox = xmalloc(sizeof(*sandbox));

    *sandbox = (struct native_sandbox){
        .base = {.operations = &operations,
                 .backend = BACKEND_NATIVE,
                 .handle = &sandbox->resources.handle,
                 .missing = zygote->missing,
                 .is_workspace = zygote->is_workspace,
                 .proxy_port = zygote->has_proxy ? &sandbox->proxy_fd : NULL},
        .child = {.on_report = on_report},
        .loop = zygote->loop,
        .has_memory_controller = zygote->facts.has_controller[CGROUP_MEMORY],
        .lends_network = zygote->facts.lends_network,
        .report_fd_count = (size_t)zygote->has_proxy + zygote->facts.lends_network +
                           (zygote->is_workspace ? 2 : 0) + !(zygote->facts.missing_layers & LAYER_SECCOMP),
        .resources = {sandbox_handle_empty(zygote->launcher), -1},
        .init.fd = -1,
        .outputs = {{.fd = -1}, {.fd = -1}},
        .seccomp.fd = -1,
        .socket_counts = {-1, -1},
        .proxy_fd = -1,
        .early_output.cap = EARLY_OUTPUT_CAP,
    };
    resource_cache_take(&zygote->cache, &sandbox->resources);
    if (zygote_spawn(zygote, &sandbox->child, &sandbox->resources, &fds, err) < 0) {
        sandbox->gone = true;
        destroy(&sandbox->base);
        return NULL;
    }
    connect_sandbox(sandbox, zygote, &fds);
    return &sandbox->base;
}

const struct backend native_backend = {zygote_new, zygote_retire, sandbox_new, NULL};
