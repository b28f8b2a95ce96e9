#include "common/confinement/privileges.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int empty_bounding_set(struct error *err)
{
    unsigned long capability = 0;

    /* EINVAL is past the last one. EPERM is a process that has none to start with; no_new_privs covers it. */
    while (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0)
        capability++;
    return errno == EINVAL || errno == EPERM ? 0 : error_system(err, "empty the capability bounding set");
}

static int change_user(uid_t user, struct error *err)
{
    pid_t parent = getppid();
    int death_signal = 0;

    if (prctl(PR_GET_PDEATHSIG, &death_signal, 0, 0, 0) < 0 || setgroups(0, NULL) < 0 ||
        setresgid(user, user, user) < 0 || setresuid(user, user, user) < 0 ||
        prctl(PR_SET_PDEATHSIG, death_signal, 0, 0, 0) < 0) /* the change has cleared it */
        return error_system(err, "become the user %u", user);
    return death_signal && getppid() != parent ? error_set(err, "the parent process has ended") : 0;
}

int privileges_become(uid_t user, struct error *err)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

    /* The bounding set first: leaving root takes away the capability to change it. */
    if (empty_bounding_set(err) < 0 || (user != 0 && change_user(user, err) < 0))
        return -1;
    /* The ambient set empties with the permitted one. */
    if (syscall(SYS_capset, &header, none) < 0)
        return error_system(err, "drop capabilities");
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_system(err, "set no_new_privs");
    return 0;
}

int privileges_drop(struct error *err)
{
    return privileges_become(0, err);
}
