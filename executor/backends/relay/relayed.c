#include "executor/backends/relay/relayed.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "executor/backends/framing.h"
#include "executor/backends/program.h"
#include "executor/backends/relay/package_stream.h"
#include "executor/backends/relay/relayed_usage.h"
#include "executor/backends/seccomp_notify.h"
#include "executor/egress/tunnel.h"
#include "executor/guest/microvm/contract.h"

enum {
    LOG_CAP = 16 * 1024,
    RELAY_HEADER_SIZE = 1024,
    /* The runner's channel is carried in `channel` messages, so that output can pass in between. */
    CHANNEL_CHUNK_SIZE = 64 * 1024,
    /* Nothing else bounds a workspace's calls, and a relay could report them without reading. */
    MAX_UNREAD_ANSWERS = 32 * 1024,
};

struct relayed_sandbox {
    struct sandbox base;
    struct relayed_template *template;
    struct sandbox_handle handle;
    struct link *stream;
    struct frame_reader channel;
    struct tunnel *tunnel; /* NULL without a network */
    struct package_stream *packages;
    size_t unread_answers; /* to its calls, since the stream last had nothing queued */
    int log_fd;
    struct watch *log_readable;
    struct buffer log; /* the runtime's complaints, and the runner's until it is ready */

    struct relayed_usage usage;
    bool engine_limits_memory;
    size_t memory_bytes;

    LIST_ENTRY(relayed_sandbox) siblings; /* while it `waits` for its template's snapshot */
    struct timer *restore_deadline;       /* a copy's, until it is ready */
    bool waits;
    bool greeted;
    bool ready;
    bool delivering;
    bool destroyed;
};

static enum enforcer enforcer_of(const struct relayed_sandbox *sandbox)
{
    return sandbox->template->facts.enforcer;
}

static void stop(struct relayed_sandbox *sandbox)
{
    tunnel_delete(sandbox->tunnel);
    package_stream_delete(sandbox->packages);
    link_delete(sandbox->stream);
    watch_free(sandbox->log_readable);
    timer_free(sandbox->restore_deadline);
    fd_close(&sandbox->log_fd);
    sandbox_handle_discard(&sandbox->handle);
    frame_reader_release(&sandbox->channel);
    buffer_release(&sandbox->log);
}

static void destroy(struct sandbox *base)
{
    struct relayed_sandbox *sandbox = (struct relayed_sandbox *)base;

    if (sandbox->waits)
        LIST_REMOVE(sandbox, siblings);
    stop(sandbox);
    relayed_template_release(sandbox->template);
    denials_clear(&sandbox->base.denials);
    programs_clear(&sandbox->base.programs);
    sandbox->destroyed = true;
    if (!sandbox->delivering)
        free(sandbox);
}

/* The relay's figures are as of the last call, or of the runner's last message. */
static struct cgroup_usage read_usage(struct sandbox *base)
{
    struct relayed_sandbox *sandbox = (struct relayed_sandbox *)base;

    if (sandbox->template->metered)
        link_send(sandbox->stream, message_bare_header("measure"), NULL, 0);
    return relayed_usage_read(&sandbox->usage);
}

static void on_log(void *context)
{
    struct relayed_sandbox *sandbox = context;
    char chunk[LOG_CAP];
    ssize_t count = read(sandbox->log_fd, chunk, sizeof(chunk));

    if (count > 0)
        buffer_append(&sandbox->log, chunk, (size_t)count);
    else if (count == 0)
        watch_pause(sandbox->log_readable, true);
}

/* Keeps only its template and its owner. */
static void clear(struct relayed_sandbox *sandbox)
{
    struct relayed_template *template = sandbox->template;
    const struct job_limits *limits = &template->limits;

    denials_clear(&sandbox->base.denials);
    *sandbox = (struct relayed_sandbox){
        .base = {sandbox->base.operations, sandbox->base.listener, sandbox->base.context,
                 .backend = template->kind, .handle = &sandbox->handle,
                 .is_workspace = template->is_workspace, .missing = template->missing},
        .template = template,
        .handle = sandbox_handle_empty(template->launcher),
        .channel = {.max_message_size = limits->reply_bytes + limits->files_bytes + MIB,
                    .max_header_size = limits->reply_bytes},
        .usage = {.template = template, .counters = &sandbox->handle.counters},
        .log_fd = -1,
        .log.cap = LOG_CAP,
        .memory_bytes = limits->memory_bytes,
    };
}

/* A copy that was never ready boots instead. */
static void fail_because(struct relayed_sandbox *sandbox, struct error *why)
{
    if (!sandbox->ready && sandbox->handle.start_mode == START_RESTORE) {
        sandbox->template->on_failed_copy(sandbox->template, why);
        stop(sandbox);
        clear(sandbox);
        if (relayed_sandbox_start(&sandbox->base, NULL, why) == 0)
            return;
    }
    SANDBOX_TELL(&sandbox->base, on_failure, why);
}

static void fail(struct relayed_sandbox *sandbox)
{
    struct error why;

    on_log(sandbox);
    if (relayed_usage_read(&sandbox->usage).memory_kills > 0)
        buffer_append_string(&sandbox->log, "\nthe memory limit is too small for it");
    program_explain(sandbox->template->program, &sandbox->log, &why);
    fail_because(sandbox, &why);
}

static void on_restore_deadline(void *context)
{
    struct error why;

    error_format(&why, 0, "the sandbox hung while it was restored");
    fail_because(context, &why);
}

static void report_exit(struct relayed_sandbox *sandbox, int status)
{
    if (sandbox->ready)
        SANDBOX_TELL(&sandbox->base, on_exit, status);
    else
        fail(sandbox);
}

/* An engine that cannot apply a limit only warns, so the relay says which it finds in force. */
static void take_greeting(struct relayed_sandbox *sandbox, json_t *hello)
{
    const json_t *limits = json_object_get(hello, "limits");
    struct relayed_template *template = sandbox->template;
    int64_t memory_bytes = json_get_integer(limits, "memory_bytes");
    int64_t processes = json_get_integer(limits, "processes");

    sandbox->greeted = true;
    if (sandbox->handle.start_mode == START_SAVE)
        template->greeting = json_incref(hello);
    if (!json_get_bool(hello, "landlock"))
        missing_add(&sandbox->base.missing, "landlock");
    if (!json_get_bool(hello, "refusals"))
        missing_add(&sandbox->base.missing, "syscall-denials");
    sandbox->base.programs.is_kept = template->is_workspace && json_get_bool(hello, "programs");
    if (template->is_workspace && !sandbox->base.programs.is_kept)
        missing_add(&sandbox->base.missing, PROGRAM_RECORD);
    if (enforcer_of(sandbox) != ENFORCER_ENGINE)
        return;
    sandbox->engine_limits_memory =
        memory_bytes > 0 &&
        (size_t)memory_bytes <= template->limits.memory_bytes + template->packages_bytes + RELAY_MEMORY_BYTES;
    if (!sandbox->engine_limits_memory)
        missing_add(&sandbox->base.missing, "cgroup-memory");
    if (processes == 0 || processes > template->limits.processes + 1)
        missing_add(&sandbox->base.missing, "cgroup-pids");
    if (json_get_integer(limits, "cpu_quota_us") == 0)
        missing_add(&sandbox->base.missing, "cgroup-cpu");
}

static void answer_call(struct relayed_sandbox *sandbox, json_t *header, const struct bytes *part)
{
    link_send(sandbox->stream, header, part, part ? 1 : 0);
    sandbox->unread_answers += link_backlog(sandbox->stream) > 0;
}

/* A workspace may make any number of calls that come here, but only so fast. */
static void pace_calls(struct relayed_sandbox *sandbox)
{
    int64_t wait_us =
        sandbox->base.is_workspace ? seccomp_notify_pace(&sandbox->base, 0, clock_monotonic_us()) : 0;

    if (wait_us > 0)
        answer_call(sandbox, json_pack("{ss sI}", "type", "hold", "us", (json_int_t)wait_us), NULL);
}

static void take_program(struct relayed_sandbox *sandbox, const struct message *message)
{
    uint32_t pid = (uint32_t)json_get_integer(message->header, "pid");

    pace_calls(sandbox);
    if (sandbox->ready && json_get_bool(message->header, "from_job"))
        programs_note_from_job(&sandbox->base.programs, pid, message_part(message, 0));
    else if (sandbox->ready)
        programs_note(&sandbox->base.programs, pid, message_part(message, 0));
}

static void take_refusal(struct relayed_sandbox *sandbox, struct bytes notification)
{
    struct seccomp_notif call;
    struct seccomp_notif_resp answer;

    memcpy(&call, notification.data, sizeof(call));
    pace_calls(sandbox);
    if (seccomp_notify_judge(&sandbox->base, &call, &answer))
        answer_call(sandbox, message_bare_header("deny"),
                    &(struct bytes){(const char *)&answer, sizeof(answer)});
}

static void pass_on(struct relayed_sandbox *sandbox, struct message *message)
{
    struct launcher_request request = {LAUNCHER_LIMIT_PROCESSES, .handle = sandbox->handle.number};
    struct error err;

    if (sandbox->handle.start_mode == START_SAVE) { /* its runner has suspended itself */
        link_send(sandbox->stream,
                  json_pack("{ss sb}", "type", "suspend", "in_vm", enforcer_of(sandbox) == ENFORCER_GUEST),
                  NULL, 0);
        return;
    }
    if (!sandbox->ready && enforcer_of(sandbox) == ENFORCER_HOST &&
        launcher_ask(sandbox->handle.launcher, &request, NULL, NULL, NULL, &err) < 0) {
        SANDBOX_TELL(&sandbox->base, on_failure, &err);
        return;
    }
    if (sandbox->restore_deadline)
        timer_stop(sandbox->restore_deadline);
    sandbox->ready = true;
    SANDBOX_TELL(&sandbox->base, on_message, message);
}

static void take_channel_bytes(struct relayed_sandbox *sandbox, struct bytes input)
{
    sandbox->delivering = true;
    while (input.length > 0 && !sandbox->destroyed) {
        AUTO_MESSAGE struct message *message = NULL;
        struct error err;

        if (frame_read(&sandbox->channel, &input, &message, &err) < 0) {
            SANDBOX_TELL(&sandbox->base, on_violation, FORGERY);
            break;
        }
        if (message)
            pass_on(sandbox, message);
    }
    sandbox->delivering = false;
    if (sandbox->destroyed)
        free(sandbox);
}

static void take_output(struct relayed_sandbox *sandbox, const struct message *message)
{
    struct bytes bytes = message_part(message, 0);
    enum stream stream = json_get_integer(message->header, "stream") ? STREAM_STDERR : STREAM_STDOUT;

    if (sandbox->ready)
        SANDBOX_TELL(&sandbox->base, on_output, stream, bytes);
    else
        buffer_append(&sandbox->log, bytes.data, bytes.length);
}

static void on_relay_message(void *context, struct message *received)
{
    struct relayed_sandbox *sandbox = context;
    AUTO_MESSAGE struct message *message = received;

    if (sandbox->unread_answers > MAX_UNREAD_ANSWERS)
        SANDBOX_TELL(&sandbox->base, on_violation, "left too much of what lockgate sent it unread");
    else if (message_is(message, "hello") && !sandbox->greeted)
        take_greeting(sandbox, message->header);
    else if (message_is(message, "channel") && sandbox->greeted)
        take_channel_bytes(sandbox, message_part(message, 0));
    else if (message_is(message, "output"))
        take_output(sandbox, message);
    else if (message_is(message, "refused") &&
             message_part(message, 0).length == sizeof(struct seccomp_notif))
        take_refusal(sandbox, message_part(message, 0));
    else if (message_is(message, "program") && sandbox->base.is_workspace)
        take_program(sandbox, message);
    else if (message_is(message, "usage") && sandbox->template->metered)
        relayed_usage_take_report(&sandbox->usage, message->header);
    else if (message_is(message, "suspended") && sandbox->handle.start_mode == START_SAVE)
        SANDBOX_TELL(&sandbox->base, on_message, message);
    else if (message_is(message, "exit"))
        report_exit(sandbox, (uint16_t)json_get_integer(message->header, "status"));
    else if (!tunnel_take(sandbox->base.tunnel, message))
        SANDBOX_TELL(&sandbox->base, on_violation, FORGERY);
}

static void on_stream_close(void *context, const struct error *why)
{
    struct relayed_sandbox *sandbox = context;

    if (why && sandbox->ready) {
        SANDBOX_TELL(&sandbox->base, on_violation, FORGERY);
    } else if (relayed_usage_read(&sandbox->usage).memory_kills > sandbox->base.settled.memory_kills) {
        report_exit(sandbox, SIGKILL); /* the kernel picked the relay or the runtime */
    } else {
        if (why)
            buffer_append_string(&sandbox->log, "something other than lockgate's relay wrote to stdout\n");
        fail(sandbox);
    }
}

static void on_drained(void *context)
{
    struct relayed_sandbox *sandbox = context;

    sandbox->unread_answers = 0;
    tunnel_resume(sandbox->tunnel);
    package_stream_resume(sandbox->packages);
}

static void on_packages_failure(void *context, const struct error *why)
{
    SANDBOX_TELL((struct sandbox *)context, on_failure, why);
}

static void send_chunks(void *stream, struct bytes bytes, struct message *owner)
{
    for (size_t sent = 0; sent < bytes.length; sent += CHANNEL_CHUNK_SIZE)
        link_send_borrowed(stream, message_bare_header("channel"),
                           (struct bytes){bytes.data + sent, MIN(bytes.length - sent, CHANNEL_CHUNK_SIZE)},
                           owner);
}

static void send_to_runner(struct sandbox *base, json_t *header, const struct bytes *parts, size_t part_count,
                           struct message *owner)
{
    frame_write(header, parts, part_count, owner, send_chunks, ((struct relayed_sandbox *)base)->stream);
}

static size_t backlog(struct sandbox *base)
{
    return link_backlog(((struct relayed_sandbox *)base)->stream);
}

/* The relay sends the output written so far ahead of each of the runner's messages. */
static void drain(struct sandbox *base)
{
    (void)base;
}

static void interrupt(struct sandbox *base)
{
    link_send(((struct relayed_sandbox *)base)->stream, message_bare_header("interrupt"), NULL, 0);
}

static void notify(struct sandbox *base)
{
    link_send(((struct relayed_sandbox *)base)->stream, message_bare_header("notify"), NULL, 0);
}

static void pause_all(struct sandbox *base, bool paused)
{
    struct relayed_sandbox *sandbox = (struct relayed_sandbox *)base;

    relayed_usage_set_paused(&sandbox->usage, paused);
    base->refusal_count = 0;
    link_send(sandbox->stream, json_pack("{ss sb}", "type", "pause", "paused", paused), NULL, 0);
}

static int limit_memory(struct sandbox *base, size_t bytes, bool *by_runner, struct error *err)
{
    struct relayed_sandbox *sandbox = (struct relayed_sandbox *)base;
    const struct relayed_template *template = sandbox->template;
    bool has_changed = bytes != sandbox->memory_bytes;

    sandbox->memory_bytes = bytes;
    if (has_changed && base->is_workspace)
        link_send(sandbox->stream,
                  json_pack("{ss sI}", "type", "ration", "max_sockets",
                            (json_int_t)seccomp_notify_max_sockets(bytes)),
                  NULL, 0);
    *by_runner = false;
    if (enforcer_of(sandbox) == ENFORCER_ENGINE) {
        *by_runner = !sandbox->engine_limits_memory || bytes < template->limits.memory_bytes;
    } else if (enforcer_of(sandbox) != ENFORCER_GUEST) {
        *by_runner = !template->facts.has_controller[CGROUP_MEMORY];
        return sandbox_handle_limit_memory(&sandbox->handle, bytes, err);
    } else if (has_changed) {
        link_send(sandbox->stream,
                  json_pack("{ss sI}", "type", "limit", "memory_bytes",
                            (json_int_t)bytes + (json_int_t)(template->packages_bytes + RELAY_MEMORY_BYTES)),
                  NULL, 0);
    }
    return 0;
}

static const struct sandbox_operations operations = {
    send_to_runner, backlog, drain, interrupt, pause_all, limit_memory, read_usage, destroy, notify,
};

static void send_setup(struct relayed_sandbox *sandbox)
{
    const struct relayed_template *template = sandbox->template;
    const struct filter_program *filters[] = {&template->job_filter, &template->relay_filter,
                                              &template->kill_guard, &template->tunnel_filter};
    const struct launcher_files *files = &template->runner_files;
    AUTO_FREE struct bytes *parts = xcalloc(COUNT_OF(filters) + files->count, sizeof(*parts));
    size_t count = 0;

    for (size_t i = 0; i < COUNT_OF(filters); i++)
        parts[count++] = (struct bytes){(const char *)filters[i]->instructions,
                                        filters[i]->length * sizeof(struct sock_filter)};
    for (size_t i = 0; i < files->count; i++)
        parts[count++] = files->items[i].content;
    json_t *settings = json_copy(template->settings);

    json_object_set_new(settings, "suspends", json_boolean(sandbox->handle.start_mode == START_SAVE));
    link_send(sandbox->stream, settings, parts, count);
    if (template->sent_packages)
        sandbox->packages = package_stream_new(template->loop, sandbox->stream, template->sent_packages,
                                               on_packages_failure, &sandbox->base);
}

int relayed_sandbox_start(struct sandbox *base, int *control_fd, struct error *err)
{
    struct relayed_sandbox *sandbox = (struct relayed_sandbox *)base;
    struct relayed_template *template = sandbox->template;
    struct link_options options = {
        .trust = LINK_UNTRUSTED,
        .max_message_size = CHANNEL_CHUNK_SIZE + RELAY_HEADER_SIZE,
        .max_header_size = RELAY_HEADER_SIZE,
        .on_message = on_relay_message,
        .on_close = on_stream_close,
        .on_drained = on_drained,
        .context = sandbox,
    };
    CLEANUP(fd_list_close) struct fd_list fds = {0};
    struct launcher_reply reply;

    sandbox->handle.start_mode = template->start_mode;
    if (sandbox_handle_start(&sandbox->handle, template->handle, NULL, &reply, &fds, err) < 0)
        return -1;
    sandbox->handle.memory_bytes = template->limits.memory_bytes;
    sandbox->stream = link_new(template->loop, fd_take(&fds.fds[RELAYED_FD_STREAM]), &options);
    sandbox->log_fd = fd_take(&fds.fds[RELAYED_FD_LOG]);
    sandbox->log_readable = watch_new(template->loop, sandbox->log_fd, EV_READ, on_log, sandbox);
    if (template->tunnel_filter.length > 0)
        base->tunnel = sandbox->tunnel = tunnel_new(template->loop, sandbox->stream);
    if (control_fd)
        *control_fd = fd_take(&fds.fds[RELAYED_FD_CONTROL]);
    if (template->start_mode == START_RESTORE) {
        sandbox->restore_deadline = timer_new(template->loop, on_restore_deadline, sandbox);
        timer_start(sandbox->restore_deadline, (int64_t)SNAPSHOT_TIMEOUT_SECONDS * US_PER_SECOND);
        take_greeting(sandbox, template->greeting);
        send_to_runner(base, message_bare_header("resume"), NULL, 0, NULL);
    } else {
        send_setup(sandbox);
    }
    return 0;
}

struct sandbox *relayed_sandbox_new(struct relayed_template *template)
{
    struct relayed_sandbox *sandbox = xmalloc(sizeof(*sandbox));

    *sandbox = (struct relayed_sandbox){.base.operations = &operations, .template = template};
    clear(sandbox);
    template->users++;
    return &sandbox->base;
}

void relayed_sandbox_wait(struct sandbox *base)
{
    struct relayed_sandbox *sandbox = (struct relayed_sandbox *)base;

    sandbox->waits = true;
    LIST_INSERT_HEAD(&sandbox->template->waiting, sandbox, siblings);
}

void relayed_start_waiting(struct relayed_template *template)
{
    for (struct relayed_sandbox *sandbox; (sandbox = LIST_FIRST(&template->waiting));) {
        struct error err;

        LIST_REMOVE(sandbox, siblings);
        sandbox->waits = false;
        if (relayed_sandbox_start(&sandbox->base, NULL, &err) < 0)
            SANDBOX_TELL(&sandbox->base, on_failure, &err);
    }
}
