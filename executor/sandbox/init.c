/*
 * Pid 1 of a sandbox. Its stdin is a socket to the executor. It exists so that the job is not pid 1, which
 * would ignore its own signals, and so that closing that socket ends every process of the job.
 */
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "executor/sandbox/spec.h"

enum {
    EVERY_OTHER_PROCESS = -1
};

static bool confine(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    struct init_setup setup;

    if (read(STDIN_FILENO, &setup, sizeof(setup)) != (ssize_t)sizeof(setup))
        return false;
    struct sock_fprog program = {setup.filter.length, setup.filter.instructions};
    return setresgid(setup.uid, setup.uid, setup.uid) == 0 &&
           setresuid(setup.uid, setup.uid, setup.uid) == 0 && syscall(SYS_capset, &header, none) == 0 &&
           prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

int main(void)
{
    char command = 0;

    /* Anywhere else, signalling every other process would reach beyond one sandbox. */
    if (getpid() != 1)
        return EXIT_FAILURE;
    signal(SIGCHLD, SIG_IGN); /* the kernel then reaps orphans */
    if (!confine() || write(STDIN_FILENO, &command, 1) != 1)
        _exit(EXIT_FAILURE);
    while (read(STDIN_FILENO, &command, 1) == 1) {
        if (command == INIT_INTERRUPT)
            kill(JOB_PID, JOB_INTERRUPT_SIGNAL);
        else
            kill(EVERY_OTHER_PROCESS, command == INIT_PAUSE ? SIGSTOP : SIGCONT);
    }
    _exit(EXIT_SUCCESS);
}
