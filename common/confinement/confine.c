#include "common/confinement/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "common/confinement/privileges.h"

static const char *const basic_syscalls[] = {
    "brk",           "mmap",         "munmap",          "mremap",     "mprotect",     "madvise",
    "futex",         "sched_yield",  "getrandom",       "read",       "readv",        "write",
    "writev",        "recvmsg",      "shutdown",        "close",      "fstat",        "lseek",
    "poll",          "ppoll",        "epoll_ctl",       "epoll_wait", "epoll_pwait",  "epoll_pwait2",
    "clock_gettime", "gettimeofday", "clock_nanosleep", "nanosleep",  "rt_sigaction", "rt_sigprocmask",
    "rt_sigreturn",  "sigaltstack",  "restart_syscall", "getpid",     "gettid",       "exit",
    "exit_group",    NULL,
};

static const struct syscall_rule descriptor_rules[] = {
    /* With that flag, these two connect a socket. */
    {"sendmsg", 2, 0, .mask = MSG_FASTOPEN},
    {"sendto", 3, 0, .mask = MSG_FASTOPEN},
    /* Not F_SETOWN, by which a descriptor signals any process of the same user. */
    {"fcntl", 1, F_DUPFD, .mask = ~(uint64_t)F_SETLKW}, /* and all up to that one: flags and locks */
    {"fcntl", 1, .value = F_DUPFD_CLOEXEC},
    {0},
};

static const char *const thread_syscalls[] = {"set_robust_list", "rseq", "sched_getaffinity", "eventfd2",
                                              NULL};

/* LeakSanitizer stops the process with ptrace and reads /proc at exit. Only instrumented builds allow that.
 */
#ifdef LOCKGATE_SANITIZED
static const bool sanitized = true;
#else
static const bool sanitized = false;
#endif
// clang-format off
static const char *const sanitizer_syscalls[] = {
    "clone", "ptrace", "wait4", "prctl", "open", "openat", "dup", "getdents", "getdents64", "getppid",
    "readlink", "newfstatat", "stat", "pipe2", "ioctl", "prlimit64", "sched_getaffinity", NULL,
};
// clang-format on

static int allow_all(scmp_filter_ctx filter, const char *const *names)
{
    int result = 0;

    for (; names && *names && result == 0; names++) {
        int number = seccomp_syscall_resolve_name(*names);

        /* A negative number is a call that this architecture lacks. */
        if (number >= 0)
            result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 0);
    }
    return result;
}

static int allow_some(scmp_filter_ctx filter, const struct syscall_rule *rules)
{
    int result = 0;

    for (; rules && rules->name && result == 0; rules++) {
        int number = seccomp_syscall_resolve_name(rules->name);
        uint64_t mask = rules->mask ? rules->mask : UINT64_MAX;

        if (number >= 0)
            result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 1,
                                      SCMP_CMP(rules->argument, SCMP_CMP_MASKED_EQ, mask, rules->value));
    }
    return result;
}

static int allow_threads(scmp_filter_ctx filter)
{
    /* clone3 keeps its flags out of the filter's sight; ENOSYS sends glibc back to clone. */
    return allow_all(filter, thread_syscalls) ||
           seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0) ||
           seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(setpriority), 2,
                            SCMP_A0(SCMP_CMP_EQ, PRIO_PROCESS), SCMP_A1(SCMP_CMP_EQ, 0)) ||
           seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(clone), 1,
                            SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD));
}

static int allow_tcp_sockets(scmp_filter_ctx filter)
{
    static const scmp_datum_t families[] = {AF_INET, AF_INET6};
    static const scmp_datum_t protocols[] = {0, IPPROTO_TCP};
    const scmp_datum_t type_bits = ~(scmp_datum_t)(SOCK_NONBLOCK | SOCK_CLOEXEC);
    int result = 0;

    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (size_t j = 0; j < COUNT_OF(protocols) && result == 0; j++)
            result = seccomp_rule_add(
                filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 3, SCMP_A0(SCMP_CMP_EQ, families[i]),
                SCMP_A1(SCMP_CMP_MASKED_EQ, type_bits, SOCK_STREAM), SCMP_A2(SCMP_CMP_EQ, protocols[j]));
    return result;
}

static int restrict_syscalls(const struct confinement *confinement, struct error *err)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    bool failed =
        !filter || seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) ||
        allow_all(filter, basic_syscalls) || allow_all(filter, confinement->syscalls) ||
        allow_some(filter, descriptor_rules) || allow_some(filter, confinement->syscall_rules) ||
        (sanitized && allow_all(filter, sanitizer_syscalls)) ||
        (confinement->tcp_sockets && allow_tcp_sockets(filter)) ||
        (confinement->socket_pairs &&
         seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socketpair), 2, SCMP_A0(SCMP_CMP_EQ, AF_UNIX),
                          SCMP_A1(SCMP_CMP_EQ, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC))) ||
        (confinement->threads && allow_threads(filter)) ||
        /* For abort() and for the log. */
        seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(tgkill), 1,
                         SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)getpid())) ||
        seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(prctl), 1, SCMP_A0(SCMP_CMP_EQ, PR_GET_NAME)) ||
        seccomp_load(filter);

    seccomp_release(filter);
    return failed
               ? error_set(err, "cannot load a seccomp filter (does the kernel have CONFIG_SECCOMP_FILTER?)")
               : 0;
}

static int restrict_paths(const struct confinement *confinement, struct error *err)
{
    AUTO_FREE struct path_rule *rules = xcalloc(confinement->path_count + 1, sizeof(*rules));
    size_t count = 0;

    if (landlock_version() == 0)
        return 0;
    for (; count < confinement->path_count; count++)
        rules[count] = confinement->paths[count];
    if (sanitized)
        rules[count++] = (struct path_rule){"/proc", PATH_READ};
    return landlock_restrict(rules, count, err);
}

int confine_self(const struct confinement *confinement, struct error *err)
{
    tzset(); /* glibc would read the zone file on the first log line */
    if (privileges_become(confinement->user, err) < 0 || restrict_paths(confinement, err) < 0 ||
        restrict_syscalls(confinement, err) < 0)
        return error_prefix(err, "confine this process");
    return 0;
}
