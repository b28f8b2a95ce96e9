#include "executor/backends/seccomp_notify.h"

#include <errno.h>
#include <poll.h>
#include <seccomp.h>
#include <sys/ioctl.h>

#include "executor/sandbox/filter.h"

enum {
    /* Each costs the executor time that is not charged to the job. */
    MAX_REFUSALS_PER_BLOCK = 10000
};

/* False for a fatal call, which is left unanswered. */
static bool deny(struct sandbox *sandbox, const struct seccomp_notif *call, struct seccomp_notif_resp *answer)
{
    AUTO_FREE char *known = seccomp_syscall_resolve_num_arch(call->data.arch, call->data.nr);
    const char *name = known ? known : "unknown";

    denials_add(&sandbox->denials, DENIAL_SYSCALL, bytes_of(name), 1);
    /* ENOSYS makes a C library that is newer than libseccomp fall back to an older call. */
    *answer = (struct seccomp_notif_resp){.id = call->id, .error = known ? -EPERM : -ENOSYS};
    if (!filter_is_fatal(name))
        return true;
    AUTO_FREE char *what = xasprintf("made the forbidden system call %s", name);
    SANDBOX_TELL(sandbox, on_violation, what);
    return false;
}

static bool count_refusal(struct sandbox *sandbox)
{
    if (++sandbox->refusal_count <= MAX_REFUSALS_PER_BLOCK)
        return true;
    SANDBOX_TELL(sandbox, on_violation, "kept making system calls that are not allowed");
    return false;
}

bool seccomp_notify_judge(struct sandbox *sandbox, const struct seccomp_notif *call,
                          struct seccomp_notif_resp *answer)
{
    return deny(sandbox, call, answer) && count_refusal(sandbox);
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
        if (!deny(sandbox, &call, &answer))
            return true;
        ioctl(notify_fd, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    }
    count_refusal(sandbox);
    return true;
}
