#include "executor/launcher/role.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "common/log.h"
#include "executor/launcher/dispatch.h"

struct launcher_process {
    struct role *role;
    struct launcher launcher;
    int executor_fd;
    struct watch *readable;
    bool draining;
};

static void hang_up(struct launcher_process *process)
{
    watch_free(process->readable);
    process->readable = NULL;
    fd_close(&process->executor_fd);
    launcher_reset(&process->launcher);
    if (process->draining)
        role_exit(process->role);
}

/* An honest executor waits for each reply, so a socket that is full counts as closed. */
static bool serve_request(struct launcher_process *process)
{
    char packet[sizeof(struct launcher_request) + 1]; /* so that a longer one shows */
    CLEANUP(fd_list_close) struct fd_list given = {0};
    CLEANUP(fd_list_close) struct fd_list returned = {0};
    struct launcher_reply reply;
    ssize_t size = io_receive(process->executor_fd, packet, sizeof(packet), &given);

    if (size <= 0)
        return size < 0 && errno == EAGAIN;
    enum dispatch_outcome outcome = launcher_dispatch(
        &process->launcher, (struct bytes){packet, (size_t)size}, &given, &reply, &returned);
    if (outcome == DISPATCH_VIOLATION)
        log_error("the executor broke the protocol, and its sandboxes are ended: %s", reply.error.message);
    if (outcome != DISPATCH_REPLY)
        return outcome == DISPATCH_NO_REPLY;
    return io_send(process->executor_fd, &(struct iovec){&reply, sizeof(reply)}, 1, &returned) > 0;
}

static void on_readable(void *context)
{
    if (!serve_request(context))
        hang_up(context);
}

static void attach(void *context, const char *peer, int fd)
{
    struct launcher_process *process = context;

    (void)peer; /* there is only the executor */
    hang_up(process);
    process->executor_fd = fd;
    evutil_make_socket_nonblocking(fd);
    process->readable = watch_new(role_loop(process->role), fd, EV_READ, on_readable, process);
}

static int reload(void *context, json_t *share, struct error *err)
{
    AUTO_SETTINGS struct settings *settings = settings_read(share, err);

    if (settings)
        launcher_configure(&((struct launcher_process *)context)->launcher, settings);
    return settings ? 0 : -1;
}

static void *start(struct role *role, json_t *share, struct error *err)
{
    AUTO_SETTINGS struct settings *settings = settings_read(share, err);

    if (!settings)
        return NULL;
    struct launcher_process *process = xmalloc(sizeof(*process));
    struct launcher_host host = {role_loop(role), cgroup_tree_new((unsigned)MAX(settings->slots, 1)),
                                 .has_sandbox_users = users_for_sandboxes()};

    *process = (struct launcher_process){role, {.host = host}, .executor_fd = -1};
    launcher_configure(&process->launcher, settings);
    role_ready(role);
    return process;
}

/* The executor needs it until it has ended itself. */
static void drain(void *context)
{
    struct launcher_process *process = context;

    process->draining = true;
    if (process->executor_fd < 0)
        role_exit(process->role);
}

static void stop(void *context)
{
    struct launcher_process *process = context;

    hang_up(process);
    launcher_release(&process->launcher);
    cgroup_tree_delete(process->launcher.host.cgroups);
    free(process);
}

const struct role_type launcher_role = {
    .name = "launcher", .start = start, .reload = reload, .attach = attach, .drain = drain, .stop = stop};
