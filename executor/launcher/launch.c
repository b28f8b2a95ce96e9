#include "executor/launcher/launch.h"

#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/io.h"
#include "common/process.h"
#include "executor/launcher/environment.h"
#include "executor/launcher/root.h"

#define HOSTNAME "sandbox"

/* Lines are "first-inside first-outside count". */
static bool map_holds(const char *path, unsigned long long first, unsigned long long count)
{
    AUTO_BUFFER struct buffer map = {0};

    for (char *rest = buffer_try_file(&map, AT_FDCWD, path), *line; (line = strsep(&rest, "\n"));) {
        unsigned long long start = strtoull(line, &line, DECIMAL);

        strtoull(line, &line, DECIMAL);
        if (start <= first && first + count <= start + strtoull(line, NULL, DECIMAL))
            return true;
    }
    return false;
}

bool launch_can_map_ids(unsigned long long first, unsigned long long count)
{
    return geteuid() == 0 && map_holds("/proc/self/uid_map", first, count) &&
           map_holds("/proc/self/gid_map", first, count);
}

bool launch_has_spare_uids(void)
{
    return launch_can_map_ids(FIRST_SPARE_UID, ZYGOTE_UID_COUNT);
}

int launch_give_to_zygotes(int fd, struct error *err)
{
    return fchown(fd, FIRST_SPARE_UID, (gid_t)-1) < 0 ? error_system(err, "give a file to the zygote") : 0;
}

int launch_map_users(pid_t pid, uid_t first, unsigned count, struct error *err)
{
    AUTO_FREE char *path = xasprintf("/proc/%d", pid);
    AUTO_CLOSE int dir_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE char *uids = first ? xasprintf("0 %u %u", first, count) : xasprintf("0 %u 1", geteuid());
    AUTO_FREE char *gids = first ? xstrdup(uids) : xasprintf("0 %u 1", getegid());

    if (dir_fd < 0)
        error_format_system(err, "open %s", path);
    else if ((first || io_write_file(dir_fd, "setgroups", "deny", err) == 0) &&
             io_write_file(dir_fd, "gid_map", gids, err) == 0 &&
             io_write_file(dir_fd, "uid_map", uids, err) == 0)
        return 0;
    return error_prefix(err, "cannot set up a user namespace (" DOCTOR_HINT ")");
}

int launch_hide_host_name(void)
{
    return sethostname(HOSTNAME, strlen(HOSTNAME)) < 0 ? -1 : setdomainname("", 0);
}

char **launch_strings(const json_t *list)
{
    char **array = xcalloc(json_array_size(list) + 1, sizeof(*array));

    for (size_t i = 0; i < json_array_size(list); i++)
        array[i] = (char *)json_string_value(json_array_get(list, i));
    return array;
}

static int keep_only_own_descriptors(const struct launch_request *request, struct error *err)
{
    if (dup2(request->log_fd, STDOUT_FILENO) < 0 || dup2(request->log_fd, STDERR_FILENO) < 0 ||
        dup2(request->socket_fd, ZYGOTE_SOCKET_FD) < 0 || fcntl(ZYGOTE_SOCKET_FD, F_SETFD, 0) < 0 ||
        syscall(SYS_close_range, ZYGOTE_SOCKET_FD + 1, ~0U, 0) < 0 ||
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) < 0)
        return error_system(err, "arrange descriptors");
    return 0;
}

static int become_zygote(const struct launch_request *request, struct error *err)
{
    const char **arguments = xcalloc(request->preload.count + 3, sizeof(*arguments));
    char go;

    process_reset_signals();
    if (keep_only_own_descriptors(request, err) < 0)
        return -1;
    if (read(ZYGOTE_SOCKET_FD, &go, 1) != 1)
        return error_set(err, "the executor did not map the users");
    if (!(request->missing_layers & LAYER_UID) && setgroups(0, NULL) < 0)
        return error_system(err, "leave root's groups");
    if (root_enter(request->plan, err) < 0)
        return error_prefix(err, "cannot build the sandbox's root (" DOCTOR_HINT ")");
    /* The death signal comes last, as a change of user clears it. A closed socket ends the zygote too. */
    if (setsid() < 0 || launch_hide_host_name() < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0)
        return error_system(err, "detach from the host");

    arguments[0] = request->python;
    arguments[1] = SANDBOX_RUNNER_DIR "/zygote.py";
    for (size_t i = 0; i < request->preload.count; i++)
        arguments[i + 2] = request->preload.items[i];
    execve(request->python, (char **)arguments,
           launch_strings(environment_new(request->python, request->has_proxy)));
    return error_system(err, "start %s (every user must be able to read it)", request->python);
}

pid_t launch_zygote(const struct launch_request *request, struct error *err)
{
    unsigned long flags = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS | SIGCHLD;

    if (!(request->missing_layers & LAYER_NETWORK))
        flags |= CLONE_NEWNET;
    /* Skipping glibc's fork is safe here: the executor has one thread, and the child goes on to exec. */
    pid_t pid = (pid_t)syscall(SYS_clone, flags, NULL, NULL, NULL, NULL);
    if (pid < 0)
        return error_system(err, "cannot make namespaces (" DOCTOR_HINT ")");
    if (pid == 0) {
        become_zygote(request, err);
        dprintf(STDERR_FILENO, "%s\n", err->message);
        _exit(EXIT_FAILURE);
    }
    if (launch_map_users(pid, request->missing_layers & LAYER_UID ? 0 : FIRST_SPARE_UID, ZYGOTE_UID_COUNT,
                         err) < 0) {
        process_kill(&pid);
        return -1;
    }
    return pid;
}
