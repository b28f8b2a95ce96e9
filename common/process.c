#include "common/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    EXIT_CANNOT_RUN = 127
};

/* In two steps, since a source may be another's target. */
static bool arrange_fds(const int wanted[PROCESS_FD_COUNT])
{
    int count = wanted[PROCESS_FD_COUNT - 1] == PROCESS_NO_FD ? PROCESS_FD_COUNT - 1 : PROCESS_FD_COUNT;
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    int copies[PROCESS_FD_COUNT];

    for (int i = 0; i < count; i++)
        copies[i] = fcntl(wanted[i] == PROCESS_NO_FD ? null : wanted[i], F_DUPFD_CLOEXEC, PROCESS_FD_COUNT);
    for (int i = 0; i < count; i++)
        if (copies[i] < 0 || dup2(copies[i], i) < 0)
            return false;
    closefrom(count);
    return true;
}

void process_reset_signals(void)
{
    sigset_t none;

    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* The parent may have threads, so only async-signal-safe calls are made here. */
static _Noreturn void become(const struct process_plan *plan, pid_t parent)
{
    /* getppid: the parent may have died before the request took effect. */
    if (plan->dies_with_parent &&
        (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent || chdir("/") < 0))
        _exit(EXIT_CANNOT_RUN);
    if ((plan->own_session && setsid() < 0) || !arrange_fds(plan->fds))
        _exit(EXIT_CANNOT_RUN);
    process_reset_signals();
    execve(plan->arguments[0], (char *const *)plan->arguments, (char *const *)plan->environment);
    _exit(EXIT_CANNOT_RUN);
}

pid_t process_start(const struct process_plan *plan, struct error *err)
{
    pid_t parent = getpid();
    sigset_t all;
    sigset_t before;

    /* Until it has reset them, the child would run the parent's handlers. */
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    pid_t pid = fork();
    if (pid == 0)
        become(plan, parent);
    if (pid < 0)
        error_format_system(err, "start %s", plan->arguments[0]);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return pid;
}

int process_wait(pid_t pid, int timeout_ms)
{
    AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    struct pollfd ended = {.fd = pidfd, .events = POLLIN};
    int status = 0;

    if (pidfd >= 0 && TEMP_FAILURE_RETRY(poll(&ended, 1, timeout_ms)) == 0)
        kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return status;
}

void process_kill(pid_t *pid)
{
    if (*pid > 0) {
        kill(*pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(*pid, NULL, 0));
    }
    *pid = 0;
}

void process_fill_standard_fds(void)
{
    int fd;

    do
        fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO);
    fd_close(&fd);
}

bool process_can_execute(const char *path)
{
    struct stat st;

    return stat(path, &st) == 0 && S_ISREG(st.st_mode) && access(path, X_OK) == 0;
}

char *process_find_command_in(const char *name, const char *search_path)
{
    AUTO_FREE char *folders = xstrdup(search_path);
    char *rest;

    for (char *folder = strtok_r(folders, ":", &rest); folder; folder = strtok_r(NULL, ":", &rest)) {
        AUTO_FREE char *candidate = xasprintf("%s/%s", folder, name);

        if (folder[0] == '/' && process_can_execute(candidate))
            return xstrdup(candidate);
    }
    return NULL;
}

char *process_find_command(const char *name)
{
    const char *path = getenv("PATH");

    return process_find_command_in(name, path ? path : "/usr/bin:/bin");
}
