#include "executor/backends/seccomp_notify.h"

#include <errno.h>
#include <poll.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "executor/job/denials.h"
#include "executor/launcher/filter.h"

enum refusal_outcome refusals_judge(const struct seccomp_notif *call, json_t *denials,
                                    char name[SYSCALL_NAME_SIZE], struct seccomp_notif_resp *answer)
{
    AUTO_FREE char *known = seccomp_syscall_resolve_num_arch(call->data.arch, call->data.nr);

    snprintf(name, SYSCALL_NAME_SIZE, "%s", known ? known : "unknown");
    denials_add(denials, "syscall", bytes_of(name), 1);
    /* ENOSYS makes a C library that is newer than libseccomp fall back to an older call. */
    *answer = (struct seccomp_notif_resp){.id = call->id, .error = known ? -EPERM : -ENOSYS};
    return filter_is_fatal(name) ? REFUSAL_FATAL : REFUSAL_DENIED;
}

enum refusal_outcome refusals_answer(int listener_fd, json_t *denials, char name[SYSCALL_NAME_SIZE])
{
    struct pollfd pending = {.fd = listener_fd, .events = POLLIN};
    struct seccomp_notif call = {0};
    struct seccomp_notif_resp answer;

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

    enum refusal_outcome outcome = refusals_judge(&call, denials, name, &answer);
    if (outcome == REFUSAL_DENIED)
        ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    return outcome;
}
