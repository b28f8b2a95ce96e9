#include "executor/guest/jail/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "executor/guest/jail/jail.h"

/* A process is 0 once it is reaped. Init is reaped last: it cannot end before all else in its namespace. */
struct spawned {
    uint64_t serial;
    pid_t init;
    pid_t job;
};

struct spawner {
    const struct fork_hooks *hooks;
    int own_pid_namespace;
    struct zygote_setup setup;
    struct job_filters filters;
    struct spawned *children;
    size_t child_count;
    uint64_t request_count;
};

static void report(struct zygote_report packet)
{
    struct iovec piece = {&packet, sizeof(packet)};

    if (io_send(ZYGOTE_EXECUTOR_FD, &piece, 1, NULL) < 0)
        _exit(EXIT_FAILURE);
}

static int64_t microseconds(struct timeval time)
{
    return (int64_t)time.tv_sec * US_PER_SECOND + time.tv_usec;
}

static void note_exit(struct spawner *spawner, pid_t pid, int status, const struct rusage *usage)
{
    for (size_t i = 0; i < spawner->child_count; i++) {
        struct spawned *child = &spawner->children[i];

        if (pid == child->job) {
            int64_t cpu_us = microseconds(usage->ru_utime) + microseconds(usage->ru_stime);

            child->job = 0;
            report(
                (struct zygote_report){child->serial, ZYGOTE_JOB_EXITED, status, cpu_us, usage->ru_maxrss});
        } else if (pid == child->init) {
            child->init = 0;
            if (child->job)
                kill(child->job, SIGKILL); /* it has no pid namespace of its own */
        } else {
            continue;
        }
        if (!child->init && !child->job) {
            report((struct zygote_report){.serial = child->serial, .event = ZYGOTE_SANDBOX_GONE});
            *child = spawner->children[--spawner->child_count];
        }
        return;
    }
}

static void reap(struct spawner *spawner, int signal_fd)
{
    struct signalfd_siginfo ignored;
    struct rusage usage;
    int status;

    if (read(signal_fd, &ignored, sizeof(ignored)) < 0)
        return;
    for (pid_t pid; (pid = wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0;)
        note_exit(spawner, pid, status, &usage);
}

/* The files were received in rising order, above these numbers, so none is overwritten before its turn. */
static int pass_cgroups(posix_spawn_file_actions_t *actions, const struct fd_list *fds)
{
    int next = INIT_FIRST_CGROUP_FD;
    int failure = 0;

    for (size_t i = SPAWN_FD_FIRST_CGROUP; !failure && i < fds->count; i++)
        failure = posix_spawn_file_actions_adddup2(actions, fds->fds[i], next++);
    return failure ? failure : posix_spawn_file_actions_addclose(actions, next);
}

/* By vfork and exec: a second fork would copy the page tables of every preloaded library again. */
static int start_init(const struct fd_list *fds, bool joins_cgroups, pid_t *pid)
{
    char *const arguments[] = {"init", NULL};
    char *const environment[] = {NULL};
    posix_spawn_file_actions_t actions;

    posix_spawn_file_actions_init(&actions);
    int failure = posix_spawn_file_actions_adddup2(&actions, fds->fds[SPAWN_FD_INIT], STDIN_FILENO);
    if (!failure && joins_cgroups)
        failure = pass_cgroups(&actions, fds);
    if (!failure)
        failure = posix_spawn(pid, SANDBOX_RUNNER_DIR "/init", &actions, NULL, arguments, environment);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

static void return_to_own_namespace(const struct spawner *spawner)
{
    /* Otherwise the next job would be born into this one's namespace. */
    if (setns(spawner->own_pid_namespace, CLONE_NEWPID) < 0)
        _exit(EXIT_FAILURE);
}

/* True in the new job process. */
static bool spawn(struct spawner *spawner, const struct spawn_request *request, const struct fd_list *fds)
{
    struct spawned child = {.serial = request->serial};

    spawner->hooks->before();
    int failure =
        unshare(CLONE_NEWPID) < 0 ? errno : start_init(fds, spawner->setup.scratch.is_workspace, &child.init);
    if (spawner->setup.missing_layers & LAYER_PID)
        return_to_own_namespace(spawner);
    if (!failure) {
        pid_t pid = fork();

        if (pid == 0)
            return true;
        failure = pid < 0 ? errno : 0;
        child.job = pid < 0 ? 0 : pid;
    }
    return_to_own_namespace(spawner);
    spawner->hooks->in_parent();

    if (failure)
        report(
            (struct zygote_report){.serial = child.serial, .event = ZYGOTE_SPAWN_FAILED, .status = failure});
    if (child.init) {
        spawner->children = xreallocarray(spawner->children, spawner->child_count + 1, sizeof(child));
        spawner->children[spawner->child_count++] = child;
    } else {
        report((struct zygote_report){.serial = child.serial, .event = ZYGOTE_SANDBOX_GONE});
    }
    return false;
}

/* True in a new job process, once it is jailed. */
static bool take_request(struct spawner *spawner)
{
    struct spawn_request request;
    struct fd_list fds = {0};
    ssize_t size = io_receive(ZYGOTE_LAUNCHER_FD, &request, sizeof(request), &fds);

    if (size != (ssize_t)sizeof(request) || fds.count < SPAWN_FD_FIRST_CGROUP)
        _exit(size == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
    if (++spawner->request_count == 2) {
        if (!spawner->hooks->tune(spawner->hooks->context))
            _exit(EXIT_FAILURE);
        malloc_trim(0); /* or each fork would merge the freed blocks, and copy their pages */
    }
    if (!spawn(spawner, &request, &fds)) {
        fd_list_close(&fds);
        return false;
    }
    jail_enter(&spawner->setup, &spawner->filters, &request, &fds);
    return true;
}

static bool take_first_packet(int socket, void *data, size_t size)
{
    return fcntl(socket, F_SETFD, FD_CLOEXEC) == 0 && io_receive(socket, data, size, NULL) == (ssize_t)size;
}

int spawn_serve(const struct fork_hooks *hooks, struct error *err)
{
    struct spawner spawner = {hooks, .own_pid_namespace =
                                         open(SANDBOX_PROCESS_DIR "/self/ns/pid", O_RDONLY | O_CLOEXEC)};
    struct sigaction only_exits = {.sa_handler = SIG_DFL, .sa_flags = SA_NOCLDSTOP};
    sigset_t child_signal;

    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    int signal_fd = signalfd(-1, &child_signal, SFD_CLOEXEC | SFD_NONBLOCK);
    if (spawner.own_pid_namespace < 0 || signal_fd < 0 ||
        !take_first_packet(ZYGOTE_LAUNCHER_FD, &spawner.setup, sizeof(spawner.setup)) ||
        !take_first_packet(ZYGOTE_EXECUTOR_FD, &spawner.filters, sizeof(spawner.filters)) ||
        spawner.filters.main.length > FILTER_MAX_LENGTH ||
        spawner.filters.kill_guard.length > FILTER_MAX_LENGTH || sigaction(SIGCHLD, &only_exits, NULL) < 0 ||
        sigprocmask(SIG_BLOCK, &child_signal, NULL) < 0)
        return error_system(err, "set up the zygote");
    report((struct zygote_report){.event = ZYGOTE_READY});

    for (;;) {
        struct pollfd sources[] = {
            {ZYGOTE_LAUNCHER_FD, POLLIN, 0}, {signal_fd, POLLIN, 0}, {ZYGOTE_EXECUTOR_FD, POLLRDHUP, 0}};

        if (TEMP_FAILURE_RETRY(poll(sources, COUNT_OF(sources), -1)) < 0)
            return error_system(err, "poll");
        if (sources[2].revents)
            _exit(EXIT_SUCCESS);
        if (sources[1].revents)
            reap(&spawner, signal_fd);
        if (sources[0].revents && take_request(&spawner))
            break;
    }
    sigprocmask(SIG_UNBLOCK, &child_signal, NULL);
    return 0;
}
