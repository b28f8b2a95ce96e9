#include "replay/test_namespace.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/keyctl.h>
#include <net/if.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "replay/identity.h"
#include "replay/scratch_root.h"
#include "replay/surroundings.h"

enum {
    EXIT_CANNOT_START = 127,
    FIRST_SPARE_FD = 512 /* above every descriptor that a process is given */
};

static int raise_loopback(struct error *err)
{
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_RUNNING};

    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &request) < 0)
        return error_system(err, "bring the loopback interface up");
    return 0;
}

static int become_root(const struct identity *identity, struct error *err)
{
    if (identity->privileged && setgroups(0, NULL) < 0)
        return error_system(err, "drop supplementary groups");
    if (setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0)
        return error_system(err, "become the enclosure's root");
    /* A change of user clears this, so it comes after. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return 0;
}

/* Of all socket families, this one leads out of a network namespace: to the hypervisor. */
static int close_vsock(struct error *err)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    bool failed = !filter || seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW) ||
                  seccomp_attr_set(filter, SCMP_FLTATR_CTL_NNP, 0) ||
                  seccomp_rule_add(filter, SCMP_ACT_ERRNO(EAFNOSUPPORT), SCMP_SYS(socket), 1,
                                   SCMP_A0(SCMP_CMP_MASKED_EQ, UINT32_MAX, AF_VSOCK)) ||
                  seccomp_load(filter);

    seccomp_release(filter);
    return failed ? error_set(err, "cannot load its seccomp filter") : 0;
}

/* Order matters: the host's paths are opened while the caller's user can still reach them. */
static int build(struct enclosure *enclosure, const struct enclosure_plan *plan,
                 const struct identity *identity, const struct surroundings *host, struct error *err)
{
    CLEANUP(scratch_root_release) struct scratch_root root = {0};
    struct surroundings inside;

    setsid();
    umask(S_IWGRP | S_IWOTH);
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_system(err, "make a mount namespace");
    if (scratch_root_open(&root, plan->exposed, &enclosure->caps, err) < 0 || become_root(identity, err) < 0)
        return -1;
    if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return error_system(err, "mount a fresh /proc");
    enclosure->inner_users = identity_make_inner(identity, err);
    if (enclosure->inner_users < 0 || raise_loopback(err) < 0 || scratch_root_enter(&root, err) < 0 ||
        close_vsock(err) < 0)
        return -1;
    if (surroundings_read(&inside, err) < 0 || surroundings_check_apart(&inside, host, err) < 0)
        return -1;

    /* No namespace hides the caller's keys. Where the call is missing or filtered, cases lack it too. */
    if (syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) < 0 && errno != ENOSYS && errno != EPERM)
        return error_system(err, "leave the caller's keyring");
    /* The judge's memory is a copy of the caller's. */
    prctl(PR_SET_DUMPABLE, 0);
    return 0;
}

static void close_all_but(int kept)
{
    for (int fd = STDERR_FILENO + 1; fd < kept; fd++)
        close(fd);
    closefrom(kept + 1);
}

/* What the keeper hands down. */
struct commission {
    const struct enclosure_plan *plan;
    enclosure_main *run;
    void *context;
    sigset_t signals; /* blocked; any but SIGCHLD means "end now" */
    struct identity identity;
    struct surroundings host;
};

static void wait_for_child(pid_t child, const sigset_t *signals, int signal_to_end_it)
{
    while (waitpid(child, NULL, WNOHANG) == 0)
        if (sigwaitinfo(signals, NULL) != SIGCHLD)
            kill(child, signal_to_end_it);
}

static int usher(const struct commission *commission, const struct caps *caps, struct error *err)
{
    if (identity_enter_outer(&commission->identity, err) < 0)
        return -1;
    if (unshare(CLONE_NEWPID) < 0)
        return error_system(err, "make a pid namespace");
    prctl(PR_SET_PDEATHSIG, SIGTERM);

    pid_t judge = fork();
    if (judge < 0)
        return error_system(err, "start the judge");
    if (judge == 0) {
        struct enclosure enclosure = {.caps = *caps};

        if (build(&enclosure, commission->plan, &commission->identity, &commission->host, err) < 0)
            commission->run(commission->context, NULL, err);
        else
            commission->run(commission->context, &enclosure, NULL);
        _exit(EXIT_SUCCESS);
    }
    wait_for_child(judge, &commission->signals, SIGKILL);
    return 0;
}

/* It stays in the host's user namespace, since root needs its capabilities to remove a cgroup. */
static int keep(struct commission *commission, struct error *err)
{
    const struct enclosure_plan *plan = commission->plan;
    CLEANUP(caps_remove) struct caps caps = {.limits = plan->limits};

    identity_choose(&commission->identity);
    if (surroundings_read(&commission->host, err) < 0 ||
        caps_make(&caps, plan->with_service, &commission->identity, err) < 0 ||
        (plan->needs_caps && caps_check(&caps, err) < 0))
        return -1;

    pid_t child = fork();
    if (child < 0)
        return error_system(err, "start the usher");
    if (child == 0) {
        if (usher(commission, &caps, err) < 0)
            commission->run(commission->context, NULL, err);
        _exit(EXIT_SUCCESS);
    }
    wait_for_child(child, &commission->signals, SIGTERM);
    return 0;
}

pid_t enclosure_start(const struct enclosure_plan *plan, int report_fd, enclosure_main *run, void *context,
                      struct error *err)
{
    static const int awaited[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGPIPE};
    pid_t parent = getpid();
    struct commission commission = {.plan = plan, .run = run, .context = context};
    sigset_t before;

    sigemptyset(&commission.signals);
    for (size_t i = 0; i < COUNT_OF(awaited); i++)
        sigaddset(&commission.signals, awaited[i]);
    sigprocmask(SIG_BLOCK, &commission.signals, &before);
    pid_t keeper = fork();
    if (keeper == 0) {
        signal(SIGCHLD, SIG_DFL);
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        close_all_but(report_fd);
        if (getppid() == parent && keep(&commission, err) < 0)
            run(context, NULL, err);
        _exit(EXIT_SUCCESS);
    }
    if (keeper < 0)
        error_format_system(err, "start an enclosure");
    sigprocmask(SIG_SETMASK, &before, NULL);
    return keeper;
}

/* Every source is first moved out of the way, since it may have the number of another's target. */
static bool place_descriptors(const struct enclosed_process *process)
{
    int moved[ENCLOSURE_MAX_FDS];
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    size_t count = 0;

    for (; count < ENCLOSURE_MAX_FDS && process->fds[count].from > 0; count++)
        moved[count] = fcntl(process->fds[count].from, F_DUPFD_CLOEXEC, FIRST_SPARE_FD);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (dup2(null, fd) < 0)
            return false;
    for (size_t i = 0; i < count; i++)
        if (dup2(moved[i], process->fds[i].to) < 0)
            return false;
    return true;
}

static void lower_limit(int resource, rlim_t value)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit) == 0 && limit.rlim_max >= value)
        setrlimit(resource, &(struct rlimit){value, value});
}

/* The judge may have threads, so this only makes system calls. Returns the step that failed. */
static const char *enter_and_execute(const struct enclosure *enclosure,
                                     const struct enclosed_process *process)
{
    sigset_t none;

    if (!caps_join(&enclosure->caps, process->is_service))
        return "join the enclosure's cgroups";
    /* Mounts copied from a more privileged namespace are locked, their read-only flags included. */
    if (setns(enclosure->inner_users, CLONE_NEWUSER) < 0 || unshare(CLONE_NEWNS | CLONE_NEWCGROUP) < 0)
        return "enter the inner namespaces";
    lower_limit(RLIMIT_NPROC, (rlim_t)enclosure->caps.limits.processes);
    lower_limit(RLIMIT_CORE, 1); /* 0 would still be piped to the host's crash handler */
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (setsid() < 0 || chdir(process->folder) < 0 || !place_descriptors(process))
        return "set the process up";
    execve(process->argv[0], (char *const *)process->argv, (char *const *)process->env);
    return process->argv[0];
}

pid_t enclosure_spawn(const struct enclosure *enclosure, const struct enclosed_process *process,
                      struct error *err)
{
    pid_t pid = fork();

    if (pid < 0)
        return error_system(err, "start %s", process->argv[0]);
    if (pid == 0) {
        perror(enter_and_execute(enclosure, process));
        _exit(EXIT_CANNOT_START);
    }
    return pid;
}
