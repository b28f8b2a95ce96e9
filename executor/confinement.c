#include "executor/confinement.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <unistd.h>

#include "common/confinement/confine.h"
#include "common/confinement/privileges.h"
#include "config/role_folder.h"
#include "config/state_folder.h"
#include "executor/launcher/subprocess.h"
#include "executor/packages/cache.h"
#include "protocol/users.h"

/* No socket, no process and no signal. All but the first line are for the package cache. */
// clang-format off
static const char *const syscalls[] = {
    "memfd_create", "ftruncate", "pread64", "pipe2",
    "open", "openat", "stat", "lstat", "newfstatat", "statx", "access", "faccessat", "faccessat2", "readlink",
    "readlinkat", "getdents64", "flock", "syncfs", "umask", "chdir", "mkdir", "mkdirat", "rmdir", "unlink",
    "unlinkat", "rename", "renameat", "renameat2", "symlink", "symlinkat", NULL,
};
// clang-format on

static const struct syscall_rule syscall_rules[] = {
    {"ioctl", 1, .value = FIONREAD},
    {"ioctl", 1, .value = SECCOMP_IOCTL_NOTIF_RECV},
    {"ioctl", 1, .value = SECCOMP_IOCTL_NOTIF_SEND},
    {"fcntl", 1, .value = F_ADD_SEALS},
    {"unshare", 0, .value = CLONE_FS},
    {"utimensat", 1, .value = 0}, /* by descriptor only, since Landlock does not cover times */
    {0},
};

/* The root is a mount that is attached nowhere, so ".." ends there in whichever process follows it. */
static int change_root(int folder_fd)
{
#ifdef LOCKGATE_SANITIZED
    return folder_fd == AT_FDCWD ? 0 : fchdir(folder_fd); /* LeakSanitizer needs /proc */
#else
    AUTO_CLOSE int tree =
        open_tree(folder_fd, "", AT_EMPTY_PATH | AT_RECURSIVE | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

    return tree < 0 || fchdir(tree) < 0 ? -1 : chroot(".");
#endif
}

static int enter_cache(const char *state, int *root_errno, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" STATE_PACKAGES, state);
    const struct role_folder folder = {path, users_role_uid(USER_EXECUTOR), CACHE_FOLDER_MODE};
    AUTO_CLOSE int fd = role_folder_open(&folder, err);

    if (fd < 0)
        return -1;
    /* Root with every capability can do it as it is. Any other needs a user namespace, which maps no user. */
    bool changed = change_root(fd) == 0;
    if (privileges_become(folder.user, err) < 0)
        return -1;
    if (!changed && fchdir(fd) < 0)
        return error_system(err, "enter %s", path);
    changed = changed || (unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && change_root(AT_FDCWD) == 0);
    *root_errno = changed ? 0 : errno;
    return 0;
}

int executor_confine(const char *state, int *root_errno, struct error *err)
{
    const struct path_rule cache = {".", PATH_READ | PATH_WRITE};
    const struct confinement confinement = {.syscalls = syscalls,
                                            .syscall_rules = syscall_rules,
                                            .threads = true,
                                            .paths = &cache,
                                            .path_count = 1};

    return enter_cache(state, root_errno, err) < 0 ? -1 : confine_self(&confinement, err);
}

int executor_check_root(const struct settings *settings, int root_errno, struct error *err)
{
    FOR_EACH (profile, settings->profiles) {
        /* These two copy bytes to a sandbox, and never descriptors. They need no namespaces either. */
        bool is_apart = profile->backend == BACKEND_DOCKER || profile->backend == BACKEND_MICROVM;

        if (root_errno != 0 && settings->slots > 0 && !is_apart) {
            errno = root_errno;
            return error_system(err, "profile %s: cannot make namespaces (" DOCTOR_HINT ")", profile->name);
        }
    }
    return 0;
}
