#include "executor/launcher/subprocess.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/process.h"
#include "executor/guest/jail/scratch.h"
#include "executor/launcher/root.h"
#include "protocol/users.h"

#define CGROUP_DIR "/sys/fs/cgroup"
#define HOSTNAME "sandbox"
#define NAMESPACES (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS)

enum {
    /* Above every descriptor that a child is given. */
    PARKING_FD = 2 * IO_MAX_FDS,
};

/* The caller's own user, unless it may hand out one that owns nothing. */
static uid_t pick_spare_uid(const struct subprocess_plan *plan)
{
    if (plan->confinement == SUBPROCESS_PLAIN || plan->keeps_user || !users_for_sandboxes())
        return 0;
    return FIRST_SANDBOX_UID +
           (plan->confinement == SUBPROCESS_ZYGOTE ? 0 : 1 + randombytes_uniform(SANDBOX_UID_COUNT - 1));
}

/* Maps `count` host ids from `first` into the child's user namespace. If `first` is 0, only the caller's. */
static int map_users(pid_t pid, uid_t first, unsigned count, gid_t group, struct error *err)
{
    AUTO_FREE char *path = xasprintf("/proc/%d", pid);
    AUTO_CLOSE int dir_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE char *uids = first ? xasprintf("0 %u %u", first, count) : xasprintf("0 %u 1", geteuid());
    AUTO_FREE char *gids = !first  ? xasprintf("0 %u 1", getegid())
                           : group ? xasprintf("%s\n%u %u 1", uids, group, group)
                                   : xstrdup(uids);

    if (dir_fd < 0)
        error_format_system(err, "open %s", path);
    else if ((first || io_write_file(dir_fd, "setgroups", "deny", err) == 0) &&
             io_write_file(dir_fd, "gid_map", gids, err) == 0 &&
             io_write_file(dir_fd, "uid_map", uids, err) == 0)
        return 0;
    return error_prefix(err, "cannot set up a user namespace (" DOCTOR_HINT ")");
}

json_t *subprocess_words(const char *const *words)
{
    json_t *list = json_array();

    for (; *words; words++)
        json_array_append_new(list, json_string_nocheck(*words));
    return list;
}

/* A JSON list as execve takes it. It borrows the strings. */
static char **list_strings(const json_t *list)
{
    char **array = xcalloc(json_array_size(list) + 1, sizeof(*array));

    for (size_t i = 0; i < json_array_size(list); i++)
        array[i] = (char *)json_string_value(json_array_get(list, i));
    return array;
}

int subprocess_connect(enum connection kind, struct fd_list *near, struct fd_list *far, struct error *err)
{
    int type = (kind == CONNECT_PACKETS ? SOCK_SEQPACKET : SOCK_STREAM) | SOCK_CLOEXEC;
    int ends[2];

    if ((kind == CONNECT_OUTPUT ? pipe2(ends, O_CLOEXEC) : socketpair(AF_UNIX, type, 0, ends)) < 0)
        return error_system(err, "make a sandbox's descriptors");
    near->fds[near->count++] = ends[0];
    far->fds[far->count++] = ends[1];
    /* Opening /dev/stdout checks the pipe's mode, and the job is another user. */
    if (fcntl(ends[0], F_SETFL, O_NONBLOCK) < 0 ||
        (kind == CONNECT_OUTPUT && fchmod(ends[0], S_IWUSR | S_IWGRP | S_IWOTH) < 0))
        return error_system(err, "prepare a sandbox's descriptors");
    return 0;
}

/* scratch_mount works on absolute paths, so this steps into the root and out again. */
static int mount_scratch(const struct scratch_spec *spec, struct error *err)
{
    AUTO_CLOSE int host_root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (chroot(STAGE_ROOT) < 0)
        return error_system(err, "enter the sandbox's root");
    if (scratch_mount(spec, 0, err) < 0 || (spec->is_workspace && scratch_mount_terminals(err) < 0))
        return -1;
    return fchdir(host_root) < 0 || chroot(".") < 0 ? error_system(err, "leave the sandbox's root") : 0;
}

/*
 * A runtime that could write to cgroups would move the job out of the one that limits it, and runc does not
 * start without any. So it gets cgroup v2, read-only, on every host. The tmpfs lets that be mounted twice.
 */
static int protect_cgroups(void)
{
    if (access(CGROUP_DIR, F_OK) < 0)
        return 0;
    if (unshare(CLONE_NEWCGROUP) < 0 || mount("none", CGROUP_DIR, "tmpfs", INERT | MS_RDONLY, NULL) < 0)
        return -1;
    return mount("none", CGROUP_DIR, "cgroup2", INERT | MS_RDONLY, NULL);
}

static int set_stage(const struct subprocess_plan *plan, struct error *err)
{
    umask(S_IWGRP | S_IWOTH);
    if (root_build(&plan->root, BUILD_DIR, err) < 0)
        return -1;
    if (mount("stage", STAGE_DIR, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") < 0 ||
        mkdir(STAGE_ROOT, 0755) < 0 || mount(BUILD_DIR, STAGE_ROOT, NULL, MS_MOVE, NULL) < 0 ||
        mount(NULL, STAGE_ROOT, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID | MS_NODEV, NULL) < 0)
        return error_system(err, "move the root into place");
    if (mount("proc", "/proc", "proc", INERT, NULL) < 0 || protect_cgroups() < 0)
        return error_system(err, "hide the host");
    if (plan->oci_config &&
        io_create_file(AT_FDCWD, STAGE_DIR "/config.json", bytes_of(plan->oci_config), 0644, err) < 0)
        return -1;
    if (plan->root.scratch.size_bytes > 0 && mount_scratch(&plan->root.scratch, err) < 0)
        return -1;
    return plan->finish_stage ? plan->finish_stage(plan, err) : 0;
}

/* In two steps, since a source may be another's target. */
static int arrange_descriptors(const struct subprocess_plan *plan, const struct subprocess_context *context,
                               struct error *err)
{
    bool stream_is_standard = context->stream_fd >= 0 && !plan->stream_follows;
    struct fd_list all = {{stream_is_standard ? context->stream_fd : open("/dev/null", O_RDONLY | O_CLOEXEC),
                           stream_is_standard ? context->stream_fd : context->log_fd, context->log_fd},
                          STDERR_FILENO + 1};

    for (size_t i = 0; i < context->fds.count; i++)
        all.fds[all.count++] = context->fds.fds[i];
    for (size_t i = 0; i < plan->fds.count; i++)
        all.fds[all.count++] = plan->fds.fds[i];
    if (plan->stream_follows)
        all.fds[all.count++] = context->stream_fd;
    for (size_t i = 0; i < all.count; i++)
        all.fds[i] = fcntl(all.fds[i], F_DUPFD_CLOEXEC, PARKING_FD);
    for (size_t i = 0; i < all.count; i++)
        if (dup2(all.fds[i], (int)i) < 0)
            return error_system(err, "arrange descriptors");
    closefrom((int)all.count);
    return 0;
}

static bool has_namespaces(const struct subprocess_plan *plan)
{
    return plan->confinement == SUBPROCESS_STAGED || plan->confinement == SUBPROCESS_ZYGOTE;
}

static int give_up_the_host(const struct subprocess_plan *plan, uid_t spare, struct error *err)
{
    if (spare && setgroups(plan->extra_group ? 1 : 0, &plan->extra_group) < 0)
        return error_system(err, "leave root's groups");
    if (has_namespaces(plan) && (sethostname(HOSTNAME, strlen(HOSTNAME)) < 0 || setdomainname("", 0) < 0))
        return error_system(err, "cannot hide the host's name (" DOCTOR_HINT ")");
    if ((plan->confinement == SUBPROCESS_STAGED && set_stage(plan, err) < 0) ||
        (plan->confinement == SUBPROCESS_ZYGOTE && root_enter(&plan->root, err) < 0))
        return error_prefix(err, "cannot build the sandbox's root (" DOCTOR_HINT ")");
    if (plan->confinement == SUBPROCESS_UNPRIVILEGED && spare &&
        (setresgid(spare, spare, spare) < 0 || setresuid(spare, spare, spare) < 0))
        return error_system(err, "become user %u", spare);
    return 0;
}

/* `go_fd` brings one byte when the user namespace is mapped, and hangs up if the parent dies. */
static int become(const struct subprocess_plan *plan, const struct subprocess_context *context, uid_t spare,
                  int go_fd, struct error *err)
{
    char **arguments = list_strings(plan->command);
    char go;

    for (char **argument = arguments; context->name && *argument; argument++)
        if (strcmp(*argument, SUBPROCESS_NAME_ARGUMENT) == 0)
            *argument = (char *)context->name;
    process_reset_signals();
    if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || read(go_fd, &go, 1) != 1)
        return error_set(err, "the launcher did not map the users");
    for (size_t i = 0; i < context->cgroup_join_fds.count; i++)
        if (io_write_all(context->cgroup_join_fds.fds[i], bytes_of("0"), err) < 0)
            return error_prefix(err, "join the cgroup");
    if (context->dies_first && io_write_file(AT_FDCWD, "/proc/self/oom_score_adj", JOB_OOM_SCORE, err) < 0)
        return -1;
    if (arrange_descriptors(plan, context, err) < 0 || give_up_the_host(plan, spare, err) < 0)
        return -1;
    /* A change of user clears the death signal. If the launcher died meanwhile, the stream closes too. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || setsid() < 0 || chdir("/") < 0)
        return error_system(err, "detach from the launcher");
    if (arguments[0])
        execve(arguments[0], arguments, plan->environment ? list_strings(plan->environment) : environ);
    return error_system(err, "start %s (every user must be able to run it)", arguments[0]);
}

int subprocess_start(struct subprocess *child, const struct subprocess_plan *plan,
                     const struct subprocess_context *context, struct error *err)
{
    unsigned long flags = !has_namespaces(plan) ? 0 : NAMESPACES | (plan->keeps_network ? 0 : CLONE_NEWNET);
    unsigned uid_count = plan->confinement == SUBPROCESS_ZYGOTE ? SANDBOX_UID_COUNT : 1;
    uid_t spare = pick_spare_uid(plan);
    int ends[2];

    *child = (struct subprocess){.pidfd = -1};
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(err, "pipe");
    AUTO_CLOSE int go_reader = ends[0];
    AUTO_CLOSE int go_writer = ends[1];
    /* Skipping glibc's fork is safe here: there is one thread, and the child goes on to exec. */
    pid_t pid = (pid_t)syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, NULL);
    if (pid < 0)
        return error_system(err, flags ? "cannot make namespaces (" DOCTOR_HINT ")" : "fork");
    if (pid == 0) {
        fd_close(&go_writer);
        dup2(context->log_fd, STDERR_FILENO);
        become(plan, context, spare, go_reader, err);
        dprintf(STDERR_FILENO, "%s\n", err->message);
        _exit(EXIT_FAILURE);
    }
    *child = (struct subprocess){pid, .pidfd = (int)syscall(SYS_pidfd_open, pid, 0)};
    if (child->pidfd < 0)
        error_format_system(err, "pidfd_open");
    else if ((!flags || map_users(pid, spare, uid_count, plan->extra_group, err) == 0) &&
             io_write_all(go_writer, bytes_of("."), err) == 0)
        return 0;
    subprocess_wait(child, 0);
    return -1;
}

int subprocess_wait(struct subprocess *child, int64_t timeout_us)
{
    struct pollfd ended = {.fd = child->pidfd, .events = POLLIN};
    struct rusage used = {0};
    int status = 0;

    if (child->pid > 0) {
        if (TEMP_FAILURE_RETRY(poll(&ended, 1, timeout_us < 0 ? -1 : (int)(timeout_us / US_PER_MS))) <= 0)
            kill(child->pid, SIGKILL);
        TEMP_FAILURE_RETRY(wait4(child->pid, &status, 0, &used));
        child->cpu_us = (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * US_PER_SECOND +
                        used.ru_utime.tv_usec + used.ru_stime.tv_usec;
    }
    child->pid = 0;
    fd_close(&child->pidfd);
    return status;
}

void subprocess_plan_release(struct subprocess_plan *plan)
{
    json_decref(plan->command);
    json_decref(plan->environment);
    free(plan->oci_config);
    fd_list_close(&plan->fds);
    root_plan_release(&plan->root);
}
