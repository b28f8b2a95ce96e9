/* The default back end: forks of a warm interpreter, jailed by the host's kernel. See guest/jail/spec.h. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "executor/backends/native/zygote.h"
#include "executor/backends/registry.h"
#include "executor/backends/seccomp_notify.h"
#include "executor/launcher/launch.h"

enum {
    OUTPUT_READ_SIZE = 64 * 1024,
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
    struct link *channel;
    int channel_fd; /* the link's */
    struct input init;
    struct input outputs[STREAM_COUNT];
    struct input seccomp;
    int proxy_fd;
    struct cgroup_usage final_usage; /* from wait, for hosts without cgroups */
    struct message *ready;           /* held back until init is confined too */
    bool jailed;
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
    fd_list_close(&sandbox->child.fds);
    sandbox_resources_remove(&sandbox->resources);
    denials_clear(&sandbox->base.denials);
    message_delete(sandbox->ready);
    free(sandbox);
}

static void destroy(struct sandbox *base)
{
    struct native_sandbox *sandbox = (struct native_sandbox *)base;

    input_close(&sandbox->init); /* init exits, and the kernel kills the rest */
    link_delete(sandbox->channel);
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
    char answer;

    watch_pause(sandbox->init.watch, true);
    /* If init died instead, the zygote reports the sandbox as gone. */
    sandbox->init_confined = read(sandbox->init.fd, &answer, 1) == 1;
    announce_if_ready(sandbox);
}

/* The first message comes from jail.c, before any of the interpreter's code has run in the process. */
static void take_jail_report(struct native_sandbox *sandbox, struct message *message)
{
    struct bytes detail = message_part(message, 0);
    struct error err;

    link_refuse_fds(sandbox->channel);
    if (!message_is(message, "jailed")) {
        error_format(&err, 0, "cannot build the sandbox (`lockgate doctor` gives the fix): %.*s",
                     (int)detail.length, detail.data);
        SANDBOX_TELL(&sandbox->base, on_failure, &err);
        return;
    }
    sandbox->jailed = true;
    size_t taken = 0;
    if (sandbox->base.proxy_port && message->fds.count > 0)
        sandbox->proxy_fd = fd_take(&message->fds.fds[taken++]);
    if (sandbox->lends_network && message->fds.count > taken)
        sandbox->resources.network_fd = fd_take(&message->fds.fds[taken++]);
    if (message->fds.count > taken) {
        sandbox->seccomp.fd = fd_take(&message->fds.fds[taken]);
        input_watch(sandbox, &sandbox->seccomp, on_refusal);
    }
}

static void on_channel_message(void *context, struct message *received)
{
    struct native_sandbox *sandbox = context;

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

/* A job may close every descriptor and carry on; its exit then tells the rest. */
static void on_channel_close(void *context, const struct error *why)
{
    struct native_sandbox *sandbox = context;

    link_delete(sandbox->channel);
    sandbox->channel = NULL;
    if (why)
        SANDBOX_TELL(&sandbox->base, on_violation, FORGERY);
    else if (sandbox->exited)
        SANDBOX_TELL(&sandbox->base, on_exit, sandbox->exit_status);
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
        if (sandbox->gone && !(child->zygote->request.missing_layers & LAYER_PID))
            resource_cache_return(&child->zygote->cache, &sandbox->resources);
        free_if_finished(sandbox);
    } else if (report->event == ZYGOTE_JOB_EXITED) {
        sandbox->final_usage.cpu_us = report->cpu_us;
        sandbox->final_usage.peak_memory_bytes = report->peak_memory_kib * (int64_t)KIB;
        sandbox->exit_status = report->status;
        sandbox->exited = true;
        /* Its last messages may still be unread. This ends the channel after them, whoever else holds it. */
        if (sandbox->channel)
            shutdown(sandbox->channel_fd, SHUT_RD);
        else
            SANDBOX_TELL(&sandbox->base, on_exit, sandbox->exit_status);
    } else if (report->event == ZYGOTE_SPAWN_FAILED) {
        error_format(&err, report->status, "cannot start a sandbox: %s", strerror(report->status));
        SANDBOX_TELL(&sandbox->base, on_failure, &err);
    } else if (failure) {
        SANDBOX_TELL(&sandbox->base, on_failure, failure);
    }
}

static void send_to_runner(struct sandbox *base, json_t *header, const struct bytes *parts, size_t part_count)
{
    link_send(((struct native_sandbox *)base)->channel, header, parts, part_count);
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

static void pause_all(struct sandbox *base, bool paused)
{
    base->refusal_count = 0;
    command_init(base, paused ? INIT_PAUSE : INIT_RESUME);
}

static int limit_memory(struct sandbox *base, size_t bytes, bool *by_runner, struct error *err)
{
    struct native_sandbox *sandbox = (struct native_sandbox *)base;

    *by_runner = !sandbox->has_memory_controller;
    return cgroup_limit_memory(sandbox->resources.cgroup, bytes, err);
}

static struct cgroup_usage read_usage(struct sandbox *base)
{
    struct native_sandbox *sandbox = (struct native_sandbox *)base;
    struct cgroup_usage usage = cgroup_read_usage(sandbox->resources.cgroup);

    if (usage.cpu_us == 0)
        usage.cpu_us = sandbox->final_usage.cpu_us;
    if (usage.peak_memory_bytes == 0)
        usage.peak_memory_bytes = sandbox->final_usage.peak_memory_bytes;
    return usage;
}

static const struct sandbox_operations operations = {
    send_to_runner, drain, interrupt, pause_all, limit_memory, read_usage, destroy,
};

/* The far end joins the descriptors for the zygote. Returns the near one, which does not block. */
static int make_pair(struct native_sandbox *sandbox, enum spawn_fd purpose, struct error *err)
{
    struct fd_list *far = &sandbox->child.fds;
    bool is_output = purpose == SPAWN_FD_STDOUT || purpose == SPAWN_FD_STDERR;
    int ends[2];

    if (is_output
            ? pipe2(ends, O_CLOEXEC) < 0
            : socketpair(AF_UNIX, (purpose == SPAWN_FD_INIT ? SOCK_SEQPACKET : SOCK_STREAM) | SOCK_CLOEXEC, 0,
                         ends) < 0)
        return error_system(err, "make a sandbox's descriptors");
    far->fds[far->count++] = ends[1];
    AUTO_CLOSE int near = ends[0];
    /* Opening /dev/stdout checks the pipe's mode, and the job is another user. */
    if (fcntl(near, F_SETFL, O_NONBLOCK) < 0 || (is_output && fchmod(near, S_IWUSR | S_IWGRP | S_IWOTH) < 0))
        return error_system(err, "prepare a sandbox's descriptors");
    return fd_take(&near);
}

static int connect_sandbox(struct native_sandbox *sandbox, struct zygote *zygote, struct error *err)
{
    struct link_options options = {
        .trust = LINK_UNTRUSTED,
        .max_message_size = zygote->limits.reply_bytes + zygote->limits.files_bytes + MIB,
        .max_header_size = zygote->limits.reply_bytes,
        .accept_fds = true, /* until the jail has reported */
        .on_message = on_channel_message,
        .on_close = on_channel_close,
        .context = sandbox,
    };

    if ((sandbox->init.fd = make_pair(sandbox, SPAWN_FD_INIT, err)) < 0)
        return -1;
    input_watch(sandbox, &sandbox->init, on_init_answer);
    if ((sandbox->channel_fd = make_pair(sandbox, SPAWN_FD_CHANNEL, err)) < 0)
        return -1;
    sandbox->channel = link_new(sandbox->loop, sandbox->channel_fd, &options);
    for (size_t i = 0; i < STREAM_COUNT; i++) {
        if ((sandbox->outputs[i].fd =
                 make_pair(sandbox, i == STREAM_STDOUT ? SPAWN_FD_STDOUT : SPAWN_FD_STDERR, err)) < 0)
            return -1;
        input_watch(sandbox, &sandbox->outputs[i], i == STREAM_STDOUT ? on_stdout : on_stderr);
    }
    zygote->init_setup.uid = sandbox->child.uid;
    return io_write_all(sandbox->init.fd,
                        (struct bytes){(const char *)&zygote->init_setup, sizeof(zygote->init_setup)}, err);
}

/* The job may have to open them again itself; jail.c says why. */
static int open_join_files(struct native_sandbox *sandbox, const struct zygote *zygote, struct error *err)
{
    struct fd_list *fds = &sandbox->child.fds;

    if (cgroup_open_join_files(sandbox->resources.cgroup, fds, err) < 0)
        return -1;
    for (size_t i = SPAWN_FD_FIRST_CGROUP; i < fds->count; i++)
        if (!(zygote->request.missing_layers & LAYER_UID) && launch_give_to_zygotes(fds->fds[i], err) < 0)
            return -1;
    sandbox->child.borrows_network = sandbox->resources.network_fd >= 0;
    if (sandbox->child.borrows_network)
        fds->fds[fds->count++] = fd_take(&sandbox->resources.network_fd);
    return 0;
}

static struct sandbox *sandbox_new(struct sandbox_template *template, struct error *err)
{
    struct zygote *zygote = (struct zygote *)template;
    struct cgroup_limits limits = {zygote->limits.memory_bytes, zygote->limits.processes, zygote->limits.cpus,
                                   zygote->request.has_proxy};
    struct native_sandbox *sandbox = xmalloc(sizeof(*sandbox));

    *sandbox = (struct native_sandbox){
        .base = {.operations = &operations,
                 .backend = BACKEND_NATIVE,
                 .missing = zygote->missing,
                 .proxy_port = zygote->request.has_proxy ? &sandbox->proxy_fd : NULL},
        .child = {.uid = zygote_pick_uid(zygote), .on_report = on_report},
        .loop = zygote->loop,
        .has_memory_controller = zygote->cgroups->of[CGROUP_MEMORY] != NULL,
        .lends_network = zygote->request.lends_network,
        .init.fd = -1,
        .outputs = {{.fd = -1}, {.fd = -1}},
        .seccomp.fd = -1,
        .proxy_fd = -1,
    };
    if (resource_cache_take(&zygote->cache, zygote->cgroups, &limits, &sandbox->resources, err) < 0 ||
        connect_sandbox(sandbox, zygote, err) < 0 || open_join_files(sandbox, zygote, err) < 0 ||
        zygote_spawn(zygote, &sandbox->child, err) < 0) {
        sandbox->gone = true;
        destroy(&sandbox->base);
        return NULL;
    }
    return &sandbox->base;
}

static int check(const struct backend *backend, const struct profile *profile, struct error *err)
{
    (void)backend;
    return host_python_check(profile->python, err);
}

const struct backend native_backend = {check, zygote_new, zygote_retire, sandbox_new};
