#include "replay/namespace/test_namespace.h"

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
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/io.h"
#include "replay/namespace/identity.h"
#include "replay/namespace/isolation.h"
#include "replay/namespace/scratch_root.h"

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
        return error_system(err, "become the test namespace's root");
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
static int build(struct test_namespace *ns, const struct test_namespace_plan *plan,
                 const struct identity *identity, const struct isolation_facts *host, struct error *err)
{
    CLEANUP(scratch_root_release) struct scratch_root root = {0};
    struct isolation_facts inside;

    setsid();
    umask(S_IWGRP | S_IWOTH);
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_system(err, "make a mount namespace");
    if (scratch_root_open(&root, plan->exposed, &ns->cgroups, err) < 0 || become_root(identity, err) < 0)
        return -1;
    if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return error_system(err, "mount a fresh /proc");
    ns->inner_users = identity_make_inner(identity, err);
    if (ns->inner_users < 0 || raise_loopback(err) < 0 || scratch_root_enter(&root, err) < 0 ||
        close_vsock(err) < 0)
        return -1;
    if (isolation_read(&inside, err) < 0 || isolation_check(&inside, host, err) < 0)
        return -1;

    /* No namespace hides the caller's keys. Where the call is missing or filtered, cases lack it too. */
    if (syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) < 0 && errno != ENOSYS && errno != EPERM)
        return error_system(err, "leave the caller's keyring");
    /* The judge's memory is a copy of the caller's. */
    prctl(PR_SET_DUMPABLE, 0);
    return 0;
}

void test_namespace_close_all_but(int kept)
{
    for (int fd = STDERR_FILENO + 1; fd < kept; fd++)
        close(fd);
    closefrom(kept + 1);
}

/* What the supervisor hands down. */
struct namespace_start {
    const struct test_namespace_plan *plan;
    test_namespace_main *run;
    void *context;
    sigset_t signals; /* blocked; any but SIGCHLD means "end now" */
    struct identity identity;
    struct isolation_facts host;
};

static void wait_for_child(pid_t child, const sigset_t *signals, int signal_to_end_it)
{
    while (waitpid(child, NULL, WNOHANG) == 0)
        if (sigwaitinfo(signals, NULL) != SIGCHLD)
            kill(child, signal_to_end_it);
}

static int run_intermediate(const struct namespace_start *start, const struct namespace_cgroups *cgroups,
                            struct error *err)
{
    if (identity_enter_outer(&start->identity, err) < 0)
        return -1;
    if (unshare(CLONE_NEWPID) < 0)
        return error_system(err, "make a pid namespace");
    prctl(PR_SET_PDEATHSIG, SIGTERM);

    pid_t judge = fork();
    if (judge < 0)
        return error_system(err, "start the judge");
    if (judge == 0) {
        struct test_namespace ns = {.cgroups = *cgroups};

        if (build(&ns, start->plan, &start->identity, &start->host, err) < 0)
            start->run(start->context, NULL, err);
        else
            start->run(start->context, &ns, NULL);
        _exit(EXIT_SUCCESS);
    }
    wait_for_child(judge, &start->signals, SIGKILL);
    return 0;
}

/* It stays in the host's user namespace, since root needs its capabilities to remove a cgroup. */
static int supervise(struct namespace_start *start, struct error *err)
{
    const struct test_namespace_plan *plan = start->plan;
    CLEANUP(namespace_cgroups_remove) struct namespace_cgroups cgroups = {.limits = plan->limits};
    enum namespace_member last = plan->with_engine    ? MEMBER_ENGINE
                                 : plan->with_service ? MEMBER_SERVICE
                                                      : MEMBER_CONTROL;

    identity_choose(&start->identity, plan->with_engine);
    if (isolation_read(&start->host, err) < 0 ||
        namespace_cgroups_make(&cgroups, last, &start->identity, err) < 0 ||
        (plan->needs_limits && namespace_cgroups_check(&cgroups, err) < 0))
        return -1;

    pid_t child = fork();
    if (child < 0)
        return error_system(err, "start the intermediate process");
    if (child == 0) {
        if (run_intermediate(start, &cgroups, err) < 0)
            start->run(start->context, NULL, err);
        _exit(EXIT_SUCCESS);
    }
    wait_for_child(child, &start->signals, SIGTERM);
    return 0;
}

pid_t test_namespace_start(const struct test_namespace_plan *plan, int report_fd, test_namespace_main *run,
                           void *context, struct error *err)
{
    static const int awaited[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGPIPE};
    pid_t parent = getpid();
    struct namespace_start start = {.plan = plan, .run = run, .context = context};
    sigset_t before;

    sigemptyset(&start.signals);
    for (size_t i = 0; i < COUNT_OF(awaited); i++)
        sigaddset(&start.signals, awaited[i]);
    sigprocmask(SIG_BLOCK, &start.signals, &before);
    pid_t supervisor = fork();
    if (supervisor == 0) {
        signal(SIGCHLD, SIG_DFL);
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        test_namespace_close_all_but(report_fd);
        if (getppid() == parent && supervise(&start, err) < 0)
            run(context, NULL, err);
        _exit(EXIT_SUCCESS);
    }
    if (supervisor < 0)
        error_format_system(err, "start a test namespace");
    sigprocmask(SIG_SETMASK, &before, NULL);
    return supervisor;
}

void test_namespace_report(int report_fd, json_t *report)
{
    AUTO_BUFFER struct buffer line = {0};

    json_append(&line, report);
    buffer_append_string(&line, "\n");
    io_write_all(report_fd, buffer_bytes(&line), IGNORE_ERROR);
    json_decref(report);
}

void test_namespace_report_fatal(int report_fd, const struct error *failure, struct error *err)
{
    if (failure)
        error_format(err, 0, "cannot build an enclosure: %s", failure->message);
    test_namespace_report(report_fd, json_pack("{s:o}", "fatal", json_text(bytes_of(err->message))));
}

json_t *test_namespace_read_report(struct bytes line, struct error *err)
{
    error_format(err, 0, "it is too large");
    AUTO_JSON json_t *report = json_is_modest(line) ? json_parse(line, err) : NULL;

    if (!report)
        error_format_prefix(err, "read a judge's answer");
    else if (json_object_get(report, "fatal"))
        error_format(err, 0, "%s", json_get_string(report, "fatal"));
    else
        return json_incref(report);
    return NULL;
}

/* Every source is first moved out of the way, since it may have the number of another's target. */
static bool place_descriptors(const struct namespace_process *process)
{
    int moved[NAMESPACE_PROCESS_MAX_FDS];
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    size_t count = 0;

    for (; count < NAMESPACE_PROCESS_MAX_FDS && process->fds[count].from > 0; count++)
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
static const char *enter_and_execute(const struct test_namespace *ns, const struct namespace_process *process)
{
    sigset_t none;

    if (!namespace_cgroups_join(&ns->cgroups, process->member))
        return "join the test namespace's cgroups";
    /* runc would take the service's for its own, even beneath another mount. */
    if (process->member == MEMBER_ENGINE &&
        (unshare(CLONE_NEWNS) < 0 || umount2("/sys/fs/cgroup", MNT_DETACH) < 0))
        return "hide the service's cgroups";
    /* Mounts copied from a more privileged namespace are locked, their read-only flags included. */
    if (setns(ns->inner_users, CLONE_NEWUSER) < 0 || unshare(CLONE_NEWNS | CLONE_NEWCGROUP) < 0)
        return "enter the inner namespaces";
    lower_limit(RLIMIT_NPROC, (rlim_t)ns->cgroups.limits.processes);
    lower_limit(RLIMIT_CORE, 1); /* 0 would still be piped to the host's crash handler */
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (setsid() < 0 || chdir(process->folder) < 0 || !place_descriptors(process))
        return "set the process up";
    const char *failed = process->prepare ? process->prepare() : NULL;
    if (failed)
        return failed;
    execve(process->argv[0], (char *const *)process->argv, (char *const *)process->env);
    return process->argv[0];
}

pid_t test_namespace_spawn(const struct test_namespace *ns, const struct namespace_process *process,
                           struct error *err)
{
    pid_t pid = fork();

    if (pid < 0)
        return error_system(err, "start %s", process->argv[0]);
    if (pid == 0) {
        perror(enter_and_execute(ns, process));
        _exit(EXIT_CANNOT_START);
    }
    return pid;
}
