#include "executor/native/refusals.h"

#include <errno.h>
#include <poll.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "executor/denials.h"
#include "executor/filter.h"

enum refusal_outcome refusals_answer(int listener_fd, json_t *denials, char name[SYSCALL_NAME_SIZE])
{
    struct pollfd pending = {.fd = listener_fd, .events = POLLIN};
    struct seccomp_notif call = {0};

    /*
     * Receiving blocks when there is nothing, and the event loop reports a hang-up as readable too. If the
     * caller is interrupted between the poll and the ioctl, the ioctl fails with ENOENT.
     */
    if (poll(&pending, 1, 0) <= 0)
        return REFUSAL_DENIED;
    if (!(pending.revents & POLLIN))
        return REFUSAL_CLOSED;
    if (ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
        return REFUSAL_DENIED; /* a signal interrupted the caller */

    AUTO_FREE char *known = seccomp_syscall_resolve_num_arch(call.data.arch, call.data.nr);
    snprintf(name, SYSCALL_NAME_SIZE, "%s", known ? known : "unknown");
    denials_add(denials, "syscall", bytes_of(name), 1);
    if (filter_is_fatal(name))
        return REFUSAL_FATAL;

    /* ENOSYS makes a C library that is newer than libseccomp fall back to an older call. */
    struct seccomp_notif_resp answer = {.id = call.id, .error = known ? -EPERM : -ENOSYS};
    ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    return REFUSAL_DENIED;
}
