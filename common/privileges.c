#include "common/privileges.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int privileges_drop(struct error *err)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    unsigned long capability = 0;

    /* EINVAL is past the last one. EPERM is a process that has none to start with; no_new_privs covers it. */
    while (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0)
        capability++;
    if (errno != EINVAL && errno != EPERM)
        return error_system(err, "empty the capability bounding set");
    /* The ambient set empties with the permitted one. */
    if (syscall(SYS_capset, &header, none) < 0)
        return error_system(err, "drop capabilities");
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_system(err, "set no_new_privs");
    return 0;
}
