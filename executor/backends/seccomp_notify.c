#include "executor/backends/seccomp_notify.h"

#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "executor/sandbox/filter.h"

enum {
    /* Each costs the executor time that is not charged to the job. */
    MAX_REFUSALS_PER_BLOCK = 10000,
    /* A workspace's calls may take a fifth of a processor, after a start that is not held back. */
    CALL_COST_US = 25,
    PACE_FACTOR = 5,
    BURST_US = US_PER_SECOND,
    SHORTEST_WAIT_US = 5 * US_PER_MS,
    MEMORY_PER_SOCKET_BYTES = 64 * 1024, /* its receive buffer: see guest/jail/loopback.h */
    UDP_SHARE = 4,                       /* a UDP socket's is the host's default, usually 208 KiB */
};

int64_t seccomp_notify_max_sockets(size_t memory_bytes)
{
    return (int64_t)(memory_bytes / MEMORY_PER_SOCKET_BYTES);
}

static bool opens_udp_socket(const struct seccomp_data *call)
{
    return call->nr == SYS_socket && (call->args[0] == AF_INET || call->args[0] == AF_INET6) &&
           (call->args[1] & ~(uint64_t)(SOCK_CLOEXEC | SOCK_NONBLOCK)) == SOCK_DGRAM &&
           (call->args[2] == 0 || call->args[2] == IPPROTO_UDP);
}

int64_t seccomp_notify_ration(const struct sandbox *sandbox, const struct seccomp_data *call)
{
    if (!sandbox->is_workspace || (call->nr != SYS_connect && !opens_udp_socket(call)))
        return -1;
    int64_t most = seccomp_notify_max_sockets(sandbox->handle->memory_bytes);
    return call->nr == SYS_connect ? most : most / UDP_SHARE;
}

/* False for a fatal call, which is left unanswered. */
static bool decide(struct sandbox *sandbox, const struct seccomp_notif *call,
                   struct seccomp_notif_resp *answer)
{
    if (sandbox->is_workspace && (call->data.nr == SYS_execve || call->data.nr == SYS_execveat)) {
        *answer = (struct seccomp_notif_resp){.id = call->id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        return true;
    }

    AUTO_FREE char *known = seccomp_syscall_resolve_num_arch(call->data.arch, call->data.nr);
    const char *name = known ? known : "unknown";

    denials_add(&sandbox->denials, DENIAL_SYSCALL, bytes_of(name), 1);
    /* ENOSYS makes a C library that is newer than libseccomp fall back to an older call. */
    *answer = (struct seccomp_notif_resp){.id = call->id, .error = known ? -EPERM : -ENOSYS};
    if (seccomp_notify_ration(sandbox, &call->data) >= 0) /* the back end has found it used up */
        answer->error = -ENOBUFS;
    if (!filter_is_fatal(name))
        return true;
    AUTO_FREE char *what = xasprintf("made the forbidden system call %s", name);
    SANDBOX_TELL(sandbox, on_violation, what);
    return false;
}

static bool count_refusal(struct sandbox *sandbox)
{
    if (sandbox->is_workspace || ++sandbox->refusal_count <= MAX_REFUSALS_PER_BLOCK)
        return true;
    SANDBOX_TELL(sandbox, on_violation, "kept making system calls that are not allowed");
    return false;
}

bool seccomp_notify_judge(struct sandbox *sandbox, const struct seccomp_notif *call,
                          struct seccomp_notif_resp *answer)
{
    return decide(sandbox, call, answer) && count_refusal(sandbox);
}

int64_t seccomp_notify_pace(struct sandbox *sandbox, int64_t cost_us, int64_t now_us)
{
    int64_t *paid_until_us = &sandbox->calls_paid_until_us;

    *paid_until_us = MAX(*paid_until_us, now_us - BURST_US) + PACE_FACTOR * (CALL_COST_US + cost_us);
    return *paid_until_us - now_us < SHORTEST_WAIT_US ? 0 : *paid_until_us - now_us;
}

bool seccomp_notify_answer(struct sandbox *sandbox, int notify_fd)
{
    struct pollfd pending = {.fd = notify_fd, .events = POLLIN};
    struct seccomp_notif call = {0};
    struct seccomp_notif_resp answer;
    /* Receiving blocks when there is nothing, and the event loop reports a hang-up as readable too. */
    bool has_event = poll(&pending, 1, 0) > 0;

    if (has_event && !(pending.revents & POLLIN))
        return false;
    /* If a signal interrupts the caller after the poll, this fails with ENOENT. That call counts too. */
    if (has_event && ioctl(notify_fd, SECCOMP_IOCTL_NOTIF_RECV, &call) >= 0) {
        if (!decide(sandbox, &call, &answer))
            return true;
        ioctl(notify_fd, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    }
    count_refusal(sandbox);
    return true;
}
