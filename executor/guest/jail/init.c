/*
 * Pid 1 of a sandbox. Its stdin is a socket to the executor. It exists so that the job is not pid 1, which
 * would ignore its own signals, and so that closing that socket ends every process of the job.
 */
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "executor/guest/jail/bare_start.h"
#include "executor/guest/jail/spec.h"

enum {
    EVERY_OTHER_PROCESS = -1,
    KERNEL_SIGNAL_SET_SIZE = 8
};

static __attribute__((noreturn)) void leave(int status)
{
    bare_call(SYS_exit_group, status, 0, 0, 0);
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

static bool confine(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    static struct init_setup setup;

    if (bare_call(SYS_read, STDIN_FILENO, (long)&setup, sizeof(setup), 0) != (long)sizeof(setup))
        return false;
    struct sock_fprog program = {setup.filter.length, setup.filter.instructions};
    return bare_call(SYS_setresgid, setup.uid, setup.uid, setup.uid, 0) == 0 &&
           bare_call(SYS_setresuid, setup.uid, setup.uid, setup.uid, 0) == 0 &&
           bare_call(SYS_capset, (long)&header, (long)none, 0, 0) == 0 &&
           bare_call(SYS_prctl, PR_SET_DUMPABLE, 0, 0, 0) == 0 &&
           bare_call(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0) == 0 &&
           bare_call(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, (long)&program, 0) == 0;
}

BARE_MAIN
{
    char command = 0;

    /* Anywhere else, signalling every other process would reach beyond one sandbox. */
    if (bare_call(SYS_getpid, 0, 0, 0, 0) != 1)
        leave(EXIT_FAILURE);
    if (!ignore_children() || !confine() || bare_call(SYS_write, STDIN_FILENO, (long)&command, 1, 0) != 1)
        leave(EXIT_FAILURE);
    while (bare_call(SYS_read, STDIN_FILENO, (long)&command, 1, 0) == 1) {
        if (command == INIT_INTERRUPT)
            bare_call(SYS_kill, JOB_PID, JOB_INTERRUPT_SIGNAL, 0, 0);
        else
            bare_call(SYS_kill, EVERY_OTHER_PROCESS, command == INIT_PAUSE ? SIGSTOP : SIGCONT, 0, 0);
    }
    leave(EXIT_SUCCESS);
}
