#include "service/systemd.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/buffer.h"
#include "common/paths.h"
#include "common/process.h"
#include "executor/launcher/cgroup_tree.h"

#define SCOPE_MARK "LOCKGATE_IN_SCOPE"

enum {
    PROBE_TIMEOUT_MS = 5000,
    SCOPE_WORD_COUNT = 7
};

/* A service's cgroup is what its unit made it: leaving would escape the operator's limits. */
static bool is_in_shared_scope(void)
{
    AUTO_BUFFER struct buffer members = {.cap = MIB};
    struct cgroup_place place;

    if (!cgroup_place_find(CGROUP_MEMORY, &place) || !place.unified ||
        (fnmatch("*/user.slice/*", place.path, 0) != 0 && fnmatch("*/init.scope", place.path, 0) != 0))
        return false;

    AUTO_FREE char *path = xasprintf("%s/cgroup.procs", place.path);
    AUTO_FREE char *alone = xasprintf("%d\n", getpid());
    return access(path, W_OK) < 0 || buffer_read_file(&members, AT_FDCWD, path, IGNORE_ERROR) < 0 ||
           !bytes_equal(buffer_bytes(&members), bytes_of(alone));
}

/* There is no way back from exec, so first see that it works. */
static bool succeeds(const char *const *arguments)
{
    struct process_plan plan = {
        .arguments = arguments,
        .environment = (const char *const *)environ,
        .fds = {PROCESS_NO_FD, PROCESS_NO_FD, PROCESS_NO_FD, PROCESS_NO_FD},
    };
    pid_t pid = process_start(&plan, IGNORE_ERROR);

    return pid > 0 && process_wait(pid, PROBE_TIMEOUT_MS) == 0;
}

void systemd_enter_scope(int argc, char **argv)
{
    if (getenv(SCOPE_MARK) || !is_in_shared_scope())
        return;

    AUTO_FREE char *systemd_run = process_find_command("systemd-run");
    AUTO_FREE char *executable = paths_executable(IGNORE_ERROR);
    const char *const words[SCOPE_WORD_COUNT] = {systemd_run, geteuid() == 0 ? "--system" : "--user",
                                                 "--scope",   "--quiet",
                                                 "--collect", "--property=Delegate=yes",
                                                 "--"};
    AUTO_FREE const char **arguments = xcalloc(SCOPE_WORD_COUNT + (size_t)argc + 2, sizeof(*arguments));

    memcpy(arguments, words, sizeof(words));
    arguments[SCOPE_WORD_COUNT] = "true";
    if (!systemd_run || !executable || !succeeds(arguments))
        return;
    arguments[SCOPE_WORD_COUNT] = executable;
    memcpy(arguments + SCOPE_WORD_COUNT + 1, argv, (size_t)argc * sizeof(*argv));
    setenv(SCOPE_MARK, "1", true);
    execv(systemd_run, (char *const *)arguments);
}

void systemd_notify_ready(void)
{
    static const char message[] = "READY=1";
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = path ? strlen(path) : 0;

    if (length == 0 || length >= sizeof(address.sun_path))
        return;
    memcpy(address.sun_path, path, length + 1);
    if (path[0] == '@')
        address.sun_path[0] = '\0';

    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd >= 0)
        sendto(fd, message, strlen(message), MSG_NOSIGNAL, (struct sockaddr *)&address,
               (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length));
}
