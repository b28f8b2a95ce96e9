#include "executor/sandbox/filter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <seccomp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <unistd.h>

#include "executor/sandbox/syscall_names.h"

/* Newer than the oldest supported headers; glibc 2.42 reads terminal settings with it. */
#define IOCTL_TCGETS2 0x802c542aU
#define IOCTL_TCSETS2 0x402c542bU
#define IOCTL_TCSETSW2 0x402c542cU
#define IOCTL_TCSETSF2 0x402c542dU
#define IOCTL_PIDFD_GET_INFO 0xc040ff0bU
#define ADVICE_POPULATE_READ 22
#define ADVICE_POPULATE_WRITE 23
#define ADVICE_COLLAPSE 25
#define ADVICE_GUARD_INSTALL 102
#define ADVICE_GUARD_REMOVE 103
#define PRCTL_GET_AUXV 0x41555856

#define NAMESPACE_FLAGS                                                                           \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | \
     CLONE_NEWNET)
/* CLONE_PARENT would make the zygote the parent of a process that it does not know. */
#define FORBIDDEN_CLONE_FLAGS (NAMESPACE_FLAGS | CLONE_PARENT | CLONE_PTRACE | CLONE_UNTRACED)

enum {
    BINARY_TREE_LAYOUT = 2
};

// clang-format off
static const char *const allowed[] = {
    /* memory */
    "brk", "mmap", "munmap", "mremap", "mprotect", "msync", "membarrier",
    /* descriptors */
    "read", "readv", "pread64", "preadv", "preadv2", "write", "writev", "pwrite64", "pwritev", "pwritev2", "lseek",
    "close", "close_range", "dup", "dup2", "dup3", "pipe", "pipe2", "eventfd", "eventfd2",
    "copy_file_range", "fsync", "fdatasync", "fadvise64", "fallocate", "ftruncate", "flock",
    "poll", "ppoll", "select", "pselect6", "epoll_create", "epoll_create1", "epoll_ctl", "epoll_wait",
    "epoll_pwait", "epoll_pwait2",
    /* files */
    "open", "openat", "creat", "stat", "lstat", "fstat", "newfstatat", "statx", "statfs", "fstatfs", "access",
    "faccessat", "faccessat2", "getdents", "getdents64", "readlink", "readlinkat", "getcwd", "chdir", "fchdir",
    "mkdir", "mkdirat", "rmdir", "unlink", "unlinkat", "rename", "renameat", "renameat2", "link", "linkat",
    "symlink", "symlinkat", "mknod", "mknodat", "truncate", "umask", "chmod", "fchmod", "fchmodat", "fchmodat2",
    "chown", "fchown", "lchown", "fchownat", "utime", "utimes", "utimensat", "futimesat",
    /* sockets, of the families below */
    "bind", "listen", "accept", "accept4", "shutdown", "getsockname", "getpeername", "getsockopt",
    "sendto", "sendmsg", "sendmmsg", "recvfrom", "recvmsg", "recvmmsg",
    /* processes and threads */
    "fork", "vfork", "exit", "exit_group", "wait4", "waitid", "pidfd_open", "futex", "set_robust_list",
    "set_tid_address", "rseq", "arch_prctl", "sched_yield", "setsid", "setpgid",
    /* signals */
    "kill", "tkill", "tgkill", "pidfd_send_signal", "rt_sigaction", "rt_sigprocmask", "rt_sigreturn",
    "rt_sigpending", "rt_sigsuspend", "rt_sigtimedwait", "sigaltstack", "restart_syscall", "pause",
    /* time */
    "clock_gettime", "clock_getres", "gettimeofday", "time", "times", "nanosleep", "clock_nanosleep", "alarm",
    "getitimer", "setitimer", "timerfd_create", "timerfd_settime", "timerfd_gettime",
    /* facts about itself */
    "getpid", "getppid", "gettid", "getpgid", "getpgrp", "getsid", "getuid", "geteuid", "getgid", "getegid",
    "getresuid", "getresgid", "getgroups", "getpriority", "getrlimit", "setrlimit", "getrusage", "getcpu",
    "sched_getaffinity", "sched_getparam", "sched_getscheduler", "sched_get_priority_max",
    "sched_get_priority_min", "uname", "sysinfo", "getrandom",
};

/* Libraries try these and fall back, so they are refused without a word in `denials`. */
static const struct probe {
    const char *name;
    int error;
} probes[] = {
    {"clone3", ENOSYS}, /* its flags are out of the filter's sight; glibc then uses clone */
    {"openat2", ENOSYS}, {"mbind", ENOSYS}, {"get_mempolicy", ENOSYS}, {"set_mempolicy", ENOSYS},
    {"getxattr", ENOTSUP}, {"lgetxattr", ENOTSUP}, {"fgetxattr", ENOTSUP},
    {"listxattr", ENOTSUP}, {"llistxattr", ENOTSUP}, {"flistxattr", ENOTSUP},
    {"cachestat", ENOSYS}, /* it would show what others do with the files that the host shares */
    /* Newer forms of older calls. A C library falls back only on this error. */
    {"getxattrat", ENOSYS}, {"listxattrat", ENOSYS}, {"setxattrat", ENOSYS}, {"removexattrat", ENOSYS},
    {"file_getattr", ENOSYS}, {"file_setattr", ENOSYS}, {"statmount", ENOSYS}, {"listmount", ENOSYS},
    {"futex_waitv", ENOSYS}, {"futex_wake", ENOSYS}, {"futex_wait", ENOSYS}, {"futex_requeue", ENOSYS},
    {"mseal", ENOSYS}, {"map_shadow_stack", ENOSYS}, {"pkey_alloc", ENOSYS}, {"set_mempolicy_home_node", ENOSYS},
};

static const char *const fatal[] = {
    "init_module", "finit_module", "delete_module", "kexec_load", "kexec_file_load", "reboot", "swapon",
    "swapoff", "iopl", "ioperm", "open_by_handle_at",
};

/* Calls allowed when one argument equals a value. Only equality: libseccomp has merged other comparisons wrongly. */
static const struct allowed_value {
    const char *name;
    unsigned argument;
    scmp_datum_t value;
} allowed_values[] = {
    {"socket", 0, AF_UNIX}, {"socketpair", 0, AF_UNIX},
    {"ioctl", 1, TCGETS}, {"ioctl", 1, IOCTL_TCGETS2}, {"ioctl", 1, TIOCGWINSZ}, {"ioctl", 1, TIOCGPGRP},
    {"ioctl", 1, FIONREAD}, {"ioctl", 1, FIONBIO}, {"ioctl", 1, FIOCLEX}, {"ioctl", 1, FIONCLEX},
    /* No leases and no F_NOTIFY, which would watch files that the host shares. */
    {"fcntl", 1, F_DUPFD}, {"fcntl", 1, F_DUPFD_CLOEXEC}, {"fcntl", 1, F_GETFD}, {"fcntl", 1, F_SETFD},
    {"fcntl", 1, F_GETFL}, {"fcntl", 1, F_SETFL}, {"fcntl", 1, F_GETLK}, {"fcntl", 1, F_SETLK},
    {"fcntl", 1, F_SETLKW}, {"fcntl", 1, F_OFD_GETLK}, {"fcntl", 1, F_OFD_SETLK}, {"fcntl", 1, F_OFD_SETLKW},
    {"fcntl", 1, F_GETPIPE_SZ},
    {"madvise", 2, MADV_NORMAL}, {"madvise", 2, MADV_RANDOM}, {"madvise", 2, MADV_SEQUENTIAL},
    {"madvise", 2, MADV_WILLNEED}, {"madvise", 2, MADV_DONTNEED}, {"madvise", 2, MADV_FREE},
    {"madvise", 2, MADV_HUGEPAGE}, {"madvise", 2, MADV_NOHUGEPAGE}, {"madvise", 2, MADV_DONTDUMP},
    {"madvise", 2, MADV_DODUMP}, {"madvise", 2, MADV_WIPEONFORK}, {"madvise", 2, MADV_DONTFORK},
    {"madvise", 2, MADV_DOFORK},
    {"madvise", 2, ADVICE_GUARD_INSTALL}, {"madvise", 2, ADVICE_GUARD_REMOVE}, /* glibc 2.42's stack guards */
    {"prctl", 0, PR_SET_NAME}, {"prctl", 0, PR_GET_NAME}, {"prctl", 0, PR_GET_SECCOMP},
    {"prctl", 0, PR_GET_NO_NEW_PRIVS}, {"prctl", 0, PR_CAPBSET_READ}, {"prctl", 0, PR_GET_DUMPABLE},
    /* Only on itself, so that it cannot slow down the init that will end it. */
    {"prlimit64", 0, 0}, {"sched_setaffinity", 0, 0},
};

/* Tried in passing by copying functions and allocators, and refused as by a kernel that lacks them. */
static const struct probe_value {
    struct allowed_value call;
    int error;
} probe_values[] = {
    {{"ioctl", 1, FICLONE}, EOPNOTSUPP}, {{"ioctl", 1, FICLONERANGE}, EOPNOTSUPP},
    {{"ioctl", 1, FIDEDUPERANGE}, EOPNOTSUPP}, {{"ioctl", 1, FS_IOC_FIEMAP}, EOPNOTSUPP},
    {{"ioctl", 1, FS_IOC_GETFLAGS}, ENOTTY}, {{"ioctl", 1, IOCTL_PIDFD_GET_INFO}, ENOTTY},
    {{"madvise", 2, ADVICE_POPULATE_READ}, EINVAL}, {{"madvise", 2, ADVICE_POPULATE_WRITE}, EINVAL},
    {{"madvise", 2, ADVICE_COLLAPSE}, EINVAL}, {{"madvise", 2, MADV_COLD}, EINVAL},
    {{"prctl", 0, PR_SET_VMA}, EINVAL}, {{"prctl", 0, PRCTL_GET_AUXV}, EINVAL},
    {{"prctl", 0, PR_GET_THP_DISABLE}, EINVAL}, {{"prctl", 0, PR_SET_THP_DISABLE}, EINVAL},
};

/* What a workspace has beyond all that. */
static const char *const workspace_allowed[] = {
    "timer_create", "timer_settime", "timer_gettime", "timer_getoverrun", "timer_delete", "signalfd", "signalfd4",
    "rt_sigqueueinfo", "sync_file_range", "readahead", "capget", "ioprio_get", "sched_getattr",
    "sched_rr_get_interval",
    /* It has one user and no capability, so these can only set what is set already. make and bash do. */
    "setuid", "setgid", "setreuid", "setregid", "setresuid", "setresgid", "setfsuid", "setfsgid", "capset",
};

static const struct probe workspace_probes[] = {
    {"splice", ENOSYS}, {"tee", ENOSYS}, {"vmsplice", ENOSYS},
    {"io_uring_setup", ENOSYS},
    /* These would show what others do with the files that the host shares. */
    {"inotify_init", ENOSYS}, {"inotify_init1", ENOSYS}, {"mincore", ENOSYS},
    {"setxattr", ENOTSUP}, {"lsetxattr", ENOTSUP}, {"fsetxattr", ENOTSUP},
    {"removexattr", ENOTSUP}, {"lremovexattr", ENOTSUP}, {"fremovexattr", ENOTSUP},
    {"mlock", EPERM}, {"mlock2", EPERM}, {"munlock", EPERM}, {"setgroups", EPERM},
    {"name_to_handle_at", ENOTSUP},
    /* These two succeed, and do nothing: its own files are in memory, and the host's are not its to flush. */
    {"sync", 0}, {"syncfs", 0},
};

static const struct allowed_value workspace_values[] = {
    /* Its own pseudo-terminals. No TIOCSTI, and no TIOCSETD, which loads line disciplines. */
    {"ioctl", 1, TCSETS}, {"ioctl", 1, TCSETSW}, {"ioctl", 1, TCSETSF}, {"ioctl", 1, IOCTL_TCSETS2},
    {"ioctl", 1, IOCTL_TCSETSW2}, {"ioctl", 1, IOCTL_TCSETSF2}, {"ioctl", 1, TCFLSH}, {"ioctl", 1, TCSBRK},
    {"ioctl", 1, TCXONC}, {"ioctl", 1, TIOCGPTN}, {"ioctl", 1, TIOCSPTLCK}, {"ioctl", 1, TIOCGPTPEER},
    {"ioctl", 1, TIOCSCTTY}, {"ioctl", 1, TIOCNOTTY}, {"ioctl", 1, TIOCSPGRP}, {"ioctl", 1, TIOCGSID},
    {"ioctl", 1, TIOCSWINSZ}, {"ioctl", 1, TIOCOUTQ}, {"ioctl", 1, TIOCPKT},
    {"ioctl", 1, SIOCGIFCONF}, {"ioctl", 1, SIOCGIFFLAGS}, {"ioctl", 1, SIOCGIFINDEX}, {"ioctl", 1, SIOCGIFNAME},
    {"ioctl", 1, SIOCGIFADDR}, {"ioctl", 1, SIOCGIFTXQLEN}, {"ioctl", 1, SIOCGIFNETMASK}, {"ioctl", 1, SIOCGIFMTU},
    {"ioctl", 1, SIOCGIFHWADDR}, {"ioctl", 1, SIOCGIFBRDADDR}, {"ioctl", 1, SIOCGIFDSTADDR}, {"ioctl", 1, SIOCGIFMAP},
    {"prctl", 0, PR_SET_PDEATHSIG}, {"prctl", 0, PR_GET_PDEATHSIG}, {"prctl", 0, PR_SET_CHILD_SUBREAPER},
    {"prctl", 0, PR_GET_CHILD_SUBREAPER}, {"prctl", 0, PR_SET_NO_NEW_PRIVS},
    {"prctl", 0, PR_GET_SECUREBITS}, {"prctl", 0, PR_GET_KEEPCAPS}, {"prctl", 0, PR_CAP_AMBIENT},
};

/* What servers and clients set. None adds a protocol layer, a filter or a multicast group. */
static const struct {
    int level;
    int name;
} workspace_socket_options[] = {
    {IPPROTO_TCP, TCP_NODELAY}, {IPPROTO_TCP, TCP_CORK}, {IPPROTO_TCP, TCP_QUICKACK}, {IPPROTO_TCP, TCP_MAXSEG},
    {IPPROTO_TCP, TCP_KEEPIDLE}, {IPPROTO_TCP, TCP_KEEPINTVL}, {IPPROTO_TCP, TCP_KEEPCNT},
    {IPPROTO_TCP, TCP_USER_TIMEOUT}, {IPPROTO_TCP, TCP_DEFER_ACCEPT}, {IPPROTO_TCP, TCP_FASTOPEN},
    {IPPROTO_TCP, TCP_NOTSENT_LOWAT},
    {IPPROTO_IP, IP_TOS}, {IPPROTO_IP, IP_TTL}, {IPPROTO_IP, IP_PKTINFO},
    {IPPROTO_IP, IP_MTU_DISCOVER}, {IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT},
    {IPPROTO_IPV6, IPV6_V6ONLY}, {IPPROTO_IPV6, IPV6_TCLASS}, {IPPROTO_IPV6, IPV6_UNICAST_HOPS},
    {IPPROTO_IPV6, IPV6_RECVPKTINFO},
};

static const struct probe_value workspace_probe_values[] = {
    {{"fcntl", 1, F_SETPIPE_SZ}, EPERM},
    {{"prctl", 0, PR_SET_DUMPABLE}, EPERM}, /* it would hide a process from the supervisor */
};
// clang-format on

/* A call that this architecture lacks needs no rule, and libseccomp refuses one for the default action. */
static int add_rule(scmp_filter_ctx filter, uint32_t action, const char *name,
                    const struct scmp_arg_cmp *conditions, unsigned count)
{
    int number = syscall_number_of(name);
    uint32_t usual;

    if (seccomp_attr_get(filter, SCMP_FLTATR_ACT_DEFAULT, &usual) == 0 && usual == action)
        return 0;
    return number < 0 ? 0 : seccomp_rule_add_array(filter, action, number, count, conditions);
}

static int add_value_rule(scmp_filter_ctx filter, uint32_t action, const struct allowed_value *call)
{
    return add_rule(filter, action, call->name, &SCMP_CMP(call->argument, SCMP_CMP_EQ, call->value), 1);
}

/*
 * It can wait while it holds a pipe's lock, and the executor with it. So can splice, tee and vmsplice. Most
 * callers fall back on ENOSYS, but Python's Path.copy only on ENOTSOCK, which Go and Rust take for a failure.
 * Path.copy is told by its arguments: an offset, and a count of 8 MiB or more.
 */
static int refuse_sendfile(scmp_filter_ctx filter)
{
    const scmp_datum_t least_count = 8 * MIB;
    const struct scmp_arg_cmp copy[] = {SCMP_A2(SCMP_CMP_NE, 0), SCMP_A3(SCMP_CMP_GE, least_count)};

    return add_rule(filter, SCMP_ACT_ERRNO(ENOTSOCK), "sendfile", copy, COUNT_OF(copy)) ||
           add_rule(filter, SCMP_ACT_ERRNO(ENOSYS), "sendfile", &SCMP_A2(SCMP_CMP_EQ, 0), 1) ||
           add_rule(filter, SCMP_ACT_ERRNO(ENOSYS), "sendfile", &SCMP_A3(SCMP_CMP_LT, least_count), 1);
}

static int add_job_rules(scmp_filter_ctx filter)
{
    const struct scmp_arg_cmp plain_clone[] = {SCMP_A0(SCMP_CMP_MASKED_EQ, FORBIDDEN_CLONE_FLAGS, 0)};
    const struct scmp_arg_cmp own_priority[] = {SCMP_A0(SCMP_CMP_EQ, PRIO_PROCESS), SCMP_A1(SCMP_CMP_EQ, 0)};
    int failed = add_rule(filter, SCMP_ACT_ALLOW, "clone", plain_clone, COUNT_OF(plain_clone));

    failed |= add_rule(filter, SCMP_ACT_ALLOW, "setpriority", own_priority, COUNT_OF(own_priority));
    for (size_t i = 0; i < COUNT_OF(allowed); i++)
        failed |= add_rule(filter, SCMP_ACT_ALLOW, allowed[i], NULL, 0);
    for (size_t i = 0; i < COUNT_OF(probes); i++)
        failed |= add_rule(filter, SCMP_ACT_ERRNO(probes[i].error), probes[i].name, NULL, 0);
    for (size_t i = 0; i < COUNT_OF(allowed_values); i++)
        failed |= add_value_rule(filter, SCMP_ACT_ALLOW, &allowed_values[i]);
    for (size_t i = 0; i < COUNT_OF(probe_values); i++)
        failed |= add_value_rule(filter, SCMP_ACT_ERRNO(probe_values[i].error), &probe_values[i].call);
    return failed;
}

static int add_option_rule(scmp_filter_ctx filter, uint32_t action, int level, int name)
{
    const struct scmp_arg_cmp option[] = {SCMP_A1(SCMP_CMP_EQ, level), SCMP_A2(SCMP_CMP_EQ, name)};

    return add_rule(filter, action, "setsockopt", option, COUNT_OF(option));
}

/*
 * All the usual ones but SO_LINGER: a job could pass such a socket to the executor, whose close would wait.
 * Unix sockets never linger. Setting a fixed size succeeds and does nothing, since servers give up if it
 * fails.
 */
static int add_socket_option_rules(scmp_filter_ctx filter, bool fixes_receive_buffer, bool fixes_send_buffer)
{
    static const int options[] = {SO_BROADCAST, SO_KEEPALIVE, SO_OOBINLINE, SO_PASSCRED, SO_RCVLOWAT,
                                  SO_RCVTIMEO,  SO_REUSEADDR, SO_REUSEPORT, SO_SNDTIMEO};
    int failed = add_option_rule(filter, fixes_receive_buffer ? SCMP_ACT_ERRNO(0) : SCMP_ACT_ALLOW,
                                 SOL_SOCKET, SO_RCVBUF) ||
                 add_option_rule(filter, fixes_send_buffer ? SCMP_ACT_ERRNO(0) : SCMP_ACT_ALLOW, SOL_SOCKET,
                                 SO_SNDBUF);

    for (size_t i = 0; i < COUNT_OF(options); i++)
        failed |= add_option_rule(filter, SCMP_ACT_ALLOW, SOL_SOCKET, options[i]);
    return failed;
}

/* Also with protocol 0, which stands for the usual one. */
static int allow_socket(scmp_filter_ctx filter, int family, int type, int protocol)
{
    static const int flags[] = {0, SOCK_CLOEXEC, SOCK_NONBLOCK, SOCK_CLOEXEC | SOCK_NONBLOCK};
    const int protocols[] = {0, protocol};
    int failed = 0;

    for (size_t i = 0; i < COUNT_OF(flags) * COUNT_OF(protocols); i++) {
        const struct scmp_arg_cmp kind[] = {
            SCMP_A0(SCMP_CMP_EQ, family),
            SCMP_A1(SCMP_CMP_EQ, type | flags[i / COUNT_OF(protocols)]),
            SCMP_A2(SCMP_CMP_EQ, protocols[i % COUNT_OF(protocols)]),
        };

        failed |= add_rule(filter, SCMP_ACT_ALLOW, "socket", kind, COUNT_OF(kind));
    }
    return failed;
}

/* Libraries try IPv6 to see whether it is there. */
static int add_tcp_rules(scmp_filter_ctx filter)
{
    return add_rule(filter, SCMP_ACT_ERRNO(EAFNOSUPPORT), "socket", &SCMP_A0(SCMP_CMP_EQ, AF_INET6), 1) ||
           allow_socket(filter, AF_INET, SOCK_STREAM, IPPROTO_TCP) ||
           add_socket_option_rules(filter, false, false) ||
           add_rule(filter, SCMP_ACT_ALLOW, "setsockopt", &SCMP_A1(SCMP_CMP_EQ, IPPROTO_IP), 1) ||
           add_rule(filter, SCMP_ACT_ALLOW, "setsockopt", &SCMP_A1(SCMP_CMP_EQ, IPPROTO_TCP), 1);
}

static int add_socket_rule(scmp_filter_ctx filter, uint32_t action, int family, int protocol)
{
    const struct scmp_arg_cmp kind[] = {SCMP_A0(SCMP_CMP_EQ, family), SCMP_A2(SCMP_CMP_EQ, protocol)};

    return add_rule(filter, action, "socket", kind, COUNT_OF(kind));
}

/*
 * No cgroup counts the replies that wait on a netlink socket, or the errors that RECVERR queues. Resolvers
 * give up if RECVERR fails, so it succeeds and does nothing. ss tries the socket for diagnosis.
 */
static int add_uncounted_queue_rules(scmp_filter_ctx filter, const struct filter_options *options)
{
    uint32_t unrationed = options->has_own_kernel ? SCMP_ACT_ALLOW : SCMP_ACT_ERRNO(EAFNOSUPPORT);

    return (!options->rations_sockets && add_socket_rule(filter, unrationed, AF_NETLINK, NETLINK_ROUTE)) ||
           add_rule(filter, SCMP_ACT_ERRNO(ENOPROTOOPT), "setsockopt", &SCMP_A1(SCMP_CMP_EQ, SOL_NETLINK),
                    1) ||
           add_socket_rule(filter, SCMP_ACT_ERRNO(EPROTONOSUPPORT), AF_NETLINK, NETLINK_SOCK_DIAG) ||
           add_option_rule(filter, SCMP_ACT_ERRNO(0), IPPROTO_IP, IP_RECVERR) ||
           add_option_rule(filter, SCMP_ACT_ERRNO(0), IPPROTO_IPV6, IPV6_RECVERR);
}

/* Go tries multipath TCP first. */
static int add_loopback_rules(scmp_filter_ctx filter, const struct filter_options *options)
{
    static const int families[] = {AF_INET, AF_INET6};
    bool rations_sockets = options->rations_sockets;
    int failed = 0;

    for (size_t i = 0; i < COUNT_OF(families); i++)
        failed |= allow_socket(filter, families[i], SOCK_STREAM, IPPROTO_TCP) ||
                  (!rations_sockets && allow_socket(filter, families[i], SOCK_DGRAM, IPPROTO_UDP)) ||
                  add_socket_rule(filter, SCMP_ACT_ERRNO(EPROTONOSUPPORT), families[i], IPPROTO_MPTCP);
    for (size_t i = 0; i < COUNT_OF(workspace_socket_options); i++)
        failed |= add_option_rule(filter, SCMP_ACT_ALLOW, workspace_socket_options[i].level,
                                  workspace_socket_options[i].name);
    /* A connection that no cgroup counts yet has its listener's receive buffer. */
    return failed ||
           add_socket_option_rules(filter, rations_sockets, rations_sockets && !options->has_memory_cgroup) ||
           (!rations_sockets && add_rule(filter, SCMP_ACT_ALLOW, "connect", NULL, 0));
}

/* Memory files and System V segments, such as PostgreSQL's. No cgroup's limit counts huge pages. */
static int add_shared_memory_rules(scmp_filter_ctx filter)
{
    static const char *const on_segments[] = {"shmat", "shmdt", "shmctl"};
    static const struct allowed_value seals[] = {{"fcntl", 1, F_ADD_SEALS}, {"fcntl", 1, F_GET_SEALS}};
    int failed =
        add_rule(filter, SCMP_ACT_ALLOW, "memfd_create", &SCMP_A1(SCMP_CMP_MASKED_EQ, MFD_HUGETLB, 0), 1) ||
        add_rule(filter, SCMP_ACT_ALLOW, "shmget",
                 &SCMP_A2(SCMP_CMP_MASKED_EQ, IPC_CREAT | SHM_HUGETLB, IPC_CREAT), 1);

    for (size_t i = 0; i < COUNT_OF(on_segments); i++)
        failed |= add_rule(filter, SCMP_ACT_ALLOW, on_segments[i], NULL, 0);
    for (size_t i = 0; i < COUNT_OF(seals); i++)
        failed |= add_value_rule(filter, SCMP_ACT_ALLOW, &seals[i]);
    return failed;
}

static int add_workspace_rules(scmp_filter_ctx filter, const struct filter_options *options)
{
    int failed =
        add_loopback_rules(filter, options) || add_uncounted_queue_rules(filter, options) ||
        (options->has_memory_cgroup ? add_shared_memory_rules(filter)
                                    : add_rule(filter, SCMP_ACT_ERRNO(ENOSYS), "memfd_create", NULL, 0));

    for (size_t i = 0; i < COUNT_OF(workspace_allowed); i++)
        failed |= add_rule(filter, SCMP_ACT_ALLOW, workspace_allowed[i], NULL, 0);
    for (size_t i = 0; i < COUNT_OF(workspace_probes); i++)
        failed |=
            add_rule(filter, SCMP_ACT_ERRNO(workspace_probes[i].error), workspace_probes[i].name, NULL, 0);
    for (size_t i = 0; i < COUNT_OF(workspace_values); i++)
        failed |= add_value_rule(filter, SCMP_ACT_ALLOW, &workspace_values[i]);
    for (size_t i = 0; i < COUNT_OF(workspace_probe_values); i++)
        failed |= add_value_rule(filter, SCMP_ACT_ERRNO(workspace_probe_values[i].error),
                                 &workspace_probe_values[i].call);
    return failed;
}

/* With a listener, a workspace's are left to the default action, which takes them there. */
static int add_exec_rules(scmp_filter_ctx filter, const struct filter_options *options)
{
    if (options->workspace && options->notify)
        return 0;
    return add_rule(filter, SCMP_ACT_ALLOW, "execve", NULL, 0) ||
           (options->workspace && add_rule(filter, SCMP_ACT_ALLOW, "execveat", NULL, 0));
}

static int add_profile_rules(scmp_filter_ctx filter, const struct filter_options *options)
{
    if (options->workspace)
        return add_workspace_rules(filter, options);
    return add_rule(filter, SCMP_ACT_ALLOW, "connect", NULL, 0) ||
           (options->tcp ? add_tcp_rules(filter) : add_rule(filter, SCMP_ACT_ALLOW, "setsockopt", NULL, 0));
}

/* Releases the filter. */
static int export_program(scmp_filter_ctx filter, bool failed, struct filter_program *out, struct error *err)
{
    AUTO_CLOSE int fd = memfd_create("filter", MFD_CLOEXEC);

    failed = failed || fd < 0 || seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) ||
             seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, BINARY_TREE_LAYOUT) ||
             seccomp_export_bpf(filter, fd);
    seccomp_release(filter);
    ssize_t size = failed ? -1 : pread(fd, out->instructions, sizeof(out->instructions), 0);
    if (size <= 0 || size == (ssize_t)sizeof(out->instructions))
        return error_set(err, "cannot compile the seccomp filter (it needs libseccomp 2.5 and Linux 5.14)");
    out->length = (uint16_t)((size_t)size / sizeof(out->instructions[0]));
    return 0;
}

int filter_build_job(const struct filter_options *options, struct filter_program *out, struct error *err)
{
    static const scmp_datum_t listening[] = {SECCOMP_IOCTL_NOTIF_RECV, SECCOMP_IOCTL_NOTIF_SEND};
    scmp_filter_ctx filter = seccomp_init(options->notify ? SCMP_ACT_NOTIFY : SCMP_ACT_ERRNO(EPERM));
    int failed = !filter || add_job_rules(filter) || refuse_sendfile(filter) ||
                 add_exec_rules(filter, options) || add_profile_rules(filter, options);

    for (size_t i = 0; !failed && options->listens && i < COUNT_OF(listening); i++)
        failed |= add_rule(filter, SCMP_ACT_ALLOW, "ioctl", &SCMP_A1(SCMP_CMP_EQ, listening[i]), 1);
    if (!failed && options->resets_connections)
        failed |= add_option_rule(filter, SCMP_ACT_ALLOW, SOL_SOCKET, SO_LINGER);
    for (size_t i = 0; !failed && !options->notify && i < COUNT_OF(fatal); i++)
        failed |= add_rule(filter, SCMP_ACT_KILL_PROCESS, fatal[i], NULL, 0);
    return export_program(filter, failed, out, err);
}

int filter_build_kill_guard(pid_t supervisor, struct filter_program *out, struct error *err)
{
    const pid_t targets[] = {supervisor, -supervisor, -1};
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int failed = !filter;

    /* The kernel reads only the lower half of the argument. */
    for (size_t i = 0; !failed && i < COUNT_OF(targets); i++)
        failed |= add_rule(filter, SCMP_ACT_ERRNO(EPERM), "kill",
                           &SCMP_A0(SCMP_CMP_MASKED_EQ, UINT32_MAX, (uint32_t)targets[i]), 1);
    return export_program(filter, failed, out, err);
}

/* It opens files only to see whether they exist, and it cannot answer a notification. */
static int add_call_taking_rules(scmp_filter_ctx filter)
{
    static const char *const needed[] = {"ppoll",      "process_vm_readv", "openat", "openat2",
                                         "readlinkat", "fstatfs",          "close",  "kcmp"};
    static const struct allowed_value values[] = {{"recvmsg", 0, STDIN_FILENO},
                                                  {"ioctl", 1, SECCOMP_IOCTL_NOTIF_RECV}};
    int failed = 0;

    for (size_t i = 0; i < COUNT_OF(needed); i++)
        failed |= add_rule(filter, SCMP_ACT_ALLOW, needed[i], NULL, 0);
    for (size_t i = 0; i < COUNT_OF(values); i++)
        failed |= add_value_rule(filter, SCMP_ACT_ALLOW, &values[i]);
    return failed;
}

int filter_build_init(bool takes_calls, struct filter_program *out, struct error *err)
{
    static const char *const needed[] = {"kill", "exit_group"};
    static const struct allowed_value on_socket[] = {{"read", 0, STDIN_FILENO}, {"write", 0, STDIN_FILENO}};
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);
    int failed = !filter || (takes_calls && add_call_taking_rules(filter));

    for (size_t i = 0; !failed && i < COUNT_OF(on_socket); i++)
        failed |= add_value_rule(filter, SCMP_ACT_ALLOW, &on_socket[i]);
    for (size_t i = 0; !failed && i < COUNT_OF(needed); i++)
        failed |= add_rule(filter, SCMP_ACT_ALLOW, needed[i], NULL, 0);
    return export_program(filter, failed, out, err);
}

bool filter_is_fatal(const char *syscall_name)
{
    for (size_t i = 0; i < COUNT_OF(fatal); i++)
        if (strcmp(fatal[i], syscall_name) == 0)
            return true;
    return false;
}
