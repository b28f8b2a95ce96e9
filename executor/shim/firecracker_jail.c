#include "executor/shim/firecracker_jail.h"

#include <fcntl.h>
#include <linux/kvm.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/confinement/confine.h"
#include "executor/launcher/subprocess.h"

#define INERT_MOUNT (MS_NOSUID | MS_NODEV | MS_NOEXEC)

/* Beyond those of every confined process. Official releases use musl, and other builds glibc. */
// clang-format off
static const char *const monitor_syscalls[] = {
    /* Starting, and loading its own filters */
    "execve", "arch_prctl", "set_tid_address", "getrlimit", "prlimit64", "uname", "dup", "dup2", "seccomp",
    /* The image and the snapshot */
    "open", "openat", "access", "stat", "newfstatat", "statx", "pread64", "ftruncate", "fsync", "msync", "mincore",
    /* Its event loop, and interrupting a processor's thread */
    "epoll_create1", "timerfd_create", "timerfd_settime", "timerfd_gettime", "tkill",
    /* The API and vsock */
    "bind", "listen", "accept4", "connect", "recvfrom", "memfd_create", NULL,
};
// clang-format on

static const struct syscall_rule monitor_rules[] = {
    {"fcntl", 1, .value = F_ADD_SEALS},
    {"ioctl", 1, KVMIO << _IOC_TYPESHIFT, .mask = _IOC_TYPEMASK << _IOC_TYPESHIFT},
    {"ioctl", 1, .value = FIONBIO},
    {"prctl", 0, .value = PR_SET_NAME},
    {"prctl", 0, .value = PR_SET_NO_NEW_PRIVS},
    {"prctl", 0, .value = PR_SET_SECCOMP},
    {"socket", 0, .value = AF_UNIX},
    {0},
};

int jail_enter_root(struct error *err)
{
    /* Firecracker opens its descriptors by their paths. The rest of /proc is about the host. */
    if (mount("proc", STAGE_ROOT "/proc", "proc", INERT_MOUNT | MS_RDONLY, "subset=pid") < 0 ||
        mount("run", STAGE_ROOT JAIL_FOLDER, "tmpfs", INERT_MOUNT, "mode=700") < 0)
        return error_system(err, "mount Firecracker's /proc and " JAIL_FOLDER);
    /* This stacks the old root on the new one, from where it can be detached. */
    if (chdir(STAGE_ROOT) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 ||
        chdir("/") < 0)
        return error_system(err, "enter Firecracker's root");
    return 0;
}

int jail_confine_monitor(const struct shim *shim, struct error *err)
{
    AUTO_FREE char *image = shim_path_of(SHIM_FD_IMAGE);
    AUTO_FREE char *memory = shim_path_of(MEMORY_FILE_FD);
    AUTO_FREE char *state = shim_path_of(STATE_FILE_FD);
    unsigned to_snapshot = shim->mode == START_SAVE ? PATH_READ | PATH_WRITE : PATH_READ;
    const struct path_rule paths[] = {
        {shim->program, PATH_READ | PATH_EXECUTE},
        {"/lib", PATH_READ | PATH_EXECUTE},
        {"/lib64", PATH_READ | PATH_EXECUTE},
        {"/dev/kvm", PATH_READ | PATH_WRITE},
        {JAIL_FOLDER, PATH_READ | PATH_WRITE},
        {image, PATH_READ},
        {memory, to_snapshot},
        {state, to_snapshot},
    };

    return confine_self(&(struct confinement){.syscalls = monitor_syscalls,
                                              .syscall_rules = monitor_rules,
                                              .threads = true,
                                              .paths = paths,
                                              .path_count = COUNT_OF(paths)},
                        err);
}

int jail_confine_shim(struct error *err)
{
    const struct path_rule paths[] = {{JAIL_FOLDER, PATH_WRITE}};

    /* Firecracker has the same user, and must not reach the shim's descriptors through /proc. */
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return error_system(err, "close the shim to its child");
    return confine_self(
        &(struct confinement){
            .syscalls = WORDS("connect", "accept4", "unlink", "unlinkat", "ftruncate", "wait4", "newfstatat"),
            .syscall_rules = (struct syscall_rule[]){{"socket", 0, .value = AF_UNIX}, {0}},
            .threads = true,
            .paths = paths,
            .path_count = COUNT_OF(paths)},
        err);
}
