#include "replay/trial/web.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_GREETING_SIZE = 2048
};

int web_start(pid_t *pid, const struct fixture *fixture, struct error *err)
{
    AUTO_FREE char *script = xasprintf("%s/web.py", fixture->setup->data);
    AUTO_BUFFER struct buffer output = {.cap = MAX_GREETING_SIZE};
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(err, "make a pipe");
    AUTO_CLOSE int reader = ends[0];
    struct namespace_process process = {
        .argv = (const char *[]){fixture->setup->python, "-I", "-S", script, WEB_SHARED_PACKAGES, NULL},
        .env = (const char *[]){NULL},
        .folder = "/",
        .fds = {{ends[1], STDOUT_FILENO}, {ends[1], STDERR_FILENO}},
    };
    *pid = test_namespace_spawn(fixture->ns, &process, err);
    close(ends[1]);
    if (*pid < 0 || buffer_read_fd(&output, reader, err) < 0)
        return -1;
    if (!bytes_equal(buffer_bytes(&output), bytes_of("ready")))
        return error_set(err, "the canary web did not start: %s", buffer_bytes(&output).data);
    return 0;
}

void web_stop(pid_t *pid)
{
    if (*pid > 0) {
        kill(*pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(*pid, NULL, 0));
    }
    *pid = 0;
}
