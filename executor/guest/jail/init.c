/*
 * Pid 1 of a sandbox. Its stdin is a socket to the executor. It exists so that the job is not pid 1, which
 * would ignore its own signals, and so that closing that socket ends every process of the job.
 *
 * In a workspace it also takes the notifications of the job's seccomp filter, since nobody else may read
 * what an execve names: init has the user who owns the job's user namespace, and is outside it. It cannot
 * answer them.
 */
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "executor/guest/jail/bare_start.h"
#include "executor/guest/jail/exec_reader.h"

enum {
    EVERY_OTHER_PROCESS = -1,
    KERNEL_SIGNAL_SET_SIZE = 8,
};

struct call_source {
    int listener_fd;
    int processes_fd;
    bool reads_memory;
};

static __attribute__((noreturn)) void leave(int status)
{
    bare_call(SYS_exit_group, status);
    __builtin_trap();
}

/* The kernel then reaps orphans. */
static bool ignore_children(void)
{
    const struct {
        void (*handler)(int);
        unsigned long flags_restorer_and_mask[3];
    } action = {.handler = SIG_IGN};

    return bare_call(SYS_rt_sigaction, SIGCHLD, (long)&action, 0, KERNEL_SIGNAL_SET_SIZE) == 0;
}

/* As join_cgroup in jail.c, which says why the file may have to be opened again. */
static long join_cgroup(int fd)
{
    static char path[] = "/proc/self/fd/N";
    long written = bare_call(SYS_write, fd, (long)"0", 1);

    if (written == -EACCES) {
        path[sizeof(path) - 2] = (char)('0' + fd);
        long reopened = bare_call(SYS_openat, AT_FDCWD, (long)path, O_WRONLY);

        written = reopened < 0 ? reopened : bare_call(SYS_write, reopened, (long)"0", 1);
        bare_call(SYS_close, reopened);
    }
    bare_call(SYS_close, fd);
    return written;
}

/* Reading a process's memory makes page tables for it, and the kernel charges those to the reader. */
static bool join_cgroups(void)
{
    int fd = INIT_FIRST_CGROUP_FD;
    long written;

    while ((written = join_cgroup(fd)) == 1)
        fd++;
    return written == -EBADF;
}

static bool confine(const struct init_setup *setup)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    struct sock_fprog program = {setup->filter.length, (struct sock_filter *)setup->filter.instructions};

    return bare_call(SYS_setresgid, setup->uid, setup->uid, setup->uid) == 0 &&
           bare_call(SYS_setresuid, setup->uid, setup->uid, setup->uid) == 0 &&
           bare_call(SYS_capset, (long)&header, (long)none) == 0 &&
           bare_call(SYS_prctl, PR_SET_DUMPABLE, 0) == 0 &&
           bare_call(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1) == 0 &&
           bare_call(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, (long)&program) == 0;
}

static void send_to_executor(const void *packet, size_t size)
{
    if (bare_call(SYS_write, STDIN_FILENO, (long)packet, (long)size) != (long)size)
        leave(EXIT_FAILURE);
}

static void obey_executor(void)
{
    char command = 0;

    if (bare_call(SYS_read, STDIN_FILENO, (long)&command, 1) != 1)
        leave(EXIT_SUCCESS);
    if (command == INIT_INTERRUPT)
        bare_call(SYS_kill, JOB_PID, JOB_INTERRUPT_SIGNAL);
    else if (command == INIT_NOTIFY)
        bare_call(SYS_kill, JOB_PID, JOB_NOTICE_SIGNAL);
    else
        bare_call(SYS_kill, EVERY_OTHER_PROCESS, command == INIT_PAUSE ? SIGSTOP : SIGCONT);
}

static int receive_listener(void)
{
    static union {
        struct cmsghdr header;
        int words[CMSG_SPACE(sizeof(int)) / sizeof(int)];
    } control;
    char byte;
    struct iovec piece = {&byte, 1};
    struct msghdr message = {
        .msg_iov = &piece, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof(control)};

    if (bare_call(SYS_recvmsg, STDIN_FILENO, (long)&message) != 1 || control.header.cmsg_type != SCM_RIGHTS)
        leave(EXIT_FAILURE);
    return control.words[CMSG_LEN(0) / sizeof(int)];
}

/* While the executor is not reading, this waits, and so a flood of calls is paced here too. */
static void report_call(struct call_source *source)
{
    static struct call_report report;
    size_t length = 0;

    report.call = (struct seccomp_notif){0};
    report.is_withdrawn =
        bare_call(SYS_ioctl, source->listener_fd, (long)SECCOMP_IOCTL_NOTIF_RECV, (long)&report.call) < 0;
    if (!report.is_withdrawn && source->reads_memory)
        length = exec_reader_describe(source->processes_fd, &report);
    report.is_from_job = length > 0 && exec_reader_is_from_job(report.call.pid);
    send_to_executor(&report, offsetof(struct call_report, program) + length);
}

static __attribute__((noreturn)) void take_calls(int processes_fd)
{
    struct call_source source = {receive_listener(), processes_fd, .reads_memory = false};
    struct pollfd inputs[] = {{STDIN_FILENO, POLLIN, 0}, {source.listener_fd, POLLIN, 0}};

    source.reads_memory = exec_reader_is_permitted();
    send_to_executor(&source.reads_memory, 1);
    for (;;) {
        if (bare_call(SYS_ppoll, (long)inputs, COUNT_OF(inputs)) < 0)
            continue;
        if (inputs[0].revents)
            obey_executor();
        if (inputs[1].revents & POLLIN)
            report_call(&source);
        else if (inputs[1].revents)
            inputs[1].fd = -1; /* no process uses the filter any more */
    }
}

BARE_MAIN
{
    static struct init_setup setup;
    const bool reads_memory = false;

    /* Anywhere else, signalling every other process would reach beyond one sandbox. */
    if (bare_call(SYS_getpid, 0) != 1 || !ignore_children() ||
        bare_call(SYS_read, STDIN_FILENO, (long)&setup, sizeof(setup)) != (long)sizeof(setup) ||
        (setup.takes_calls && !join_cgroups()))
        leave(EXIT_FAILURE);
    /* Without it, programs that do not exist are listed too. */
    int processes_fd = setup.takes_calls ? exec_reader_open_processes() : -1;
    if (!confine(&setup))
        leave(EXIT_FAILURE);
    if (setup.takes_calls)
        take_calls(processes_fd);
    send_to_executor(&reads_memory, 1);
    for (;;)
        obey_executor();
}
