#include "protocol/role.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/log.h"
#include "common/table.h"

enum {
    FLUSH_TIMEOUT_MS = 1000,
    SLICE_NS = 500 * 1000
};

MESSAGE_TYPE(configure_message, "configure", FIELD(configure_message, settings));
MESSAGE_TYPE(attach_message, "attach", FIELD(attach_message, peer));
MESSAGE_TYPE(listener_message, "listener", FIELD(listener_message, endpoint));
MESSAGE_TYPE(failed_message, "failed", FIELD(failed_message, message));
const struct message_type reload_failed_message = {"reload_failed", FIELDS(FIELD(failed_message, message)),
                                                   sizeof(struct failed_message)};

struct role {
    const struct role_type *type;
    struct event_base *loop;
    struct link *control;
    void *context;
    struct message **listeners;
    size_t listener_count;
    struct table listener_by_endpoint;
    bool exiting;
    int exit_code;
};

struct event_base *role_loop(const struct role *role)
{
    return role->loop;
}

int role_take_listener(struct role *role, const char *endpoint)
{
    struct message *message = table_get(&role->listener_by_endpoint, bytes_of(endpoint));

    return message ? fd_take(&message->fds.fds[0]) : -1;
}

static void drop_listeners(struct role *role)
{
    table_clear(&role->listener_by_endpoint);
    while (role->listener_count > 0)
        message_delete(role->listeners[--role->listener_count]);
    free(role->listeners);
    role->listeners = NULL;
}

void role_ready(struct role *role)
{
    link_send(role->control, message_bare_header("ready"), NULL, 0);
}

void role_exit(struct role *role)
{
    role->exiting = true;
    event_base_loopbreak(role->loop);
}

void role_fail(struct role *role, const struct error *why)
{
    link_send(role->control, HEADER(failed_message, why->message), NULL, 0);
    role->exit_code = EXIT_FAILURE;
    role_exit(role);
}

static void configure(struct role *role, json_t *settings)
{
    struct error err;

    if (!role->context) {
        role->context = role->type->start(role, settings, &err);
        if (!role->context)
            role_fail(role, &err);
    } else if (role->type->reload(role->context, settings, &err) < 0) {
        link_send(role->control,
                  message_header(&reload_failed_message, &(struct failed_message){err.message}), NULL, 0);
    } else {
        link_send(role->control, message_bare_header("reloaded"), NULL, 0);
    }
    drop_listeners(role);
}

static void on_control(void *context, struct message *received)
{
    struct role *role = context;
    AUTO_MESSAGE struct message *message = received;
    const struct configure_message *configured = MESSAGE_AS(message, configure_message);
    const struct attach_message *attached = MESSAGE_AS(message, attach_message);
    const struct listener_message *listener = MESSAGE_AS(message, listener_message);

    if (role->exiting)
        return;
    if (listener && message->fds.count == 1) {
        table_put(&role->listener_by_endpoint, bytes_of(listener->endpoint), message);
        role->listeners = xreallocarray(role->listeners, role->listener_count + 1, sizeof(struct message *));
        role->listeners[role->listener_count++] = message;
        message = NULL;
        return;
    }
    if (message_is(message, "ping"))
        link_send(role->control, message_bare_header("pong"), NULL, 0);
    else if (configured)
        configure(role, configured->settings);
    else if (attached && role->context && message->fds.count == 1)
        role->type->attach(role->context, attached->peer, fd_take(&message->fds.fds[0]));
    else if (message_is(message, "drain") && role->context && role->type->drain)
        role->type->drain(role->context);
    else if (message_is(message, "drain"))
        role_exit(role);
    else
        log_warning("unexpected control message %s", message->type);
}

static void on_control_close(void *context, const struct error *why)
{
    if (why)
        log_error("control link: %s", why->message);
    role_exit(context);
}

/*
 * A role works in short bursts, with a job waiting on each. From Linux 6.12, a short time slice lets it go
 * ahead of busy sandboxes without a larger share of the processor. Older kernels ignore it.
 */
static void ask_for_short_slices(void)
{
    const struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice_ns, deadline_ns, period_ns;
    } attributes = {
        .size = sizeof(attributes),
        .flags = SCHED_FLAG_RESET_ON_FORK,
        .nice = getpriority(PRIO_PROCESS, 0),
        .slice_ns = SLICE_NS,
    };

    if (syscall(SYS_sched_getscheduler, 0) == SCHED_NORMAL)
        syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void *reallocate(void *memory, size_t size)
{
    return xreallocarray(memory, 1, size);
}

int role_main(const struct role_type *type)
{
    struct role role = {.type = type};
    struct link_options options = {
        .trust = LINK_TRUSTED,
        .accept_fds = true,
        .on_message = on_control,
        .on_close = on_control_close,
        .context = &role,
    };

    if (fcntl(ROLE_CONTROL_FD, F_SETFD, FD_CLOEXEC) < 0) {
        log_error("the %s role is started by `lockgate serve`, not by hand", type->name);
        return EXIT_FAILURE;
    }
    prctl(PR_SET_NAME, type->name);
    /* A terminal or service manager may signal the whole group; only `serve` decides the order of stopping.
     */
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    ask_for_short_slices();
    json_set_alloc_funcs(xmalloc, free);
    event_set_mem_functions(xmalloc, reallocate, free); /* so no evbuffer call can fail */

    role.loop = event_base_new();
    if (!role.loop) {
        log_error("cannot make an event loop");
        return EXIT_FAILURE;
    }
    role.control = link_new(role.loop, ROLE_CONTROL_FD, &options);
    if (type->starts_at_once)
        configure(&role, NULL);
    if (!role.exiting)
        event_base_dispatch(role.loop);
    if (role.context)
        type->stop(role.context);
    drop_listeners(&role);
    link_flush(role.control, FLUSH_TIMEOUT_MS);
    link_delete(role.control);
    event_base_free(role.loop);
    return role.exit_code;
}
