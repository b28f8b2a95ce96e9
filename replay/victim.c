#include "replay/victim.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "replay/process_scan.h"

enum {
    STAT_NICE = 19,
    STAT_POLICY = 41,
    MAX_GREETING_SIZE = 512
};

int victim_start(struct victim *victim, const struct scene *scene, struct error *err)
{
    AUTO_FREE char *script = xasprintf("%s/victim.py", scene->setup->data);
    AUTO_JSON json_t *variables = scene_environment(scene);
    AUTO_FREE const char **env = strings_of(variables);
    AUTO_BUFFER struct buffer greeting = {.cap = MAX_GREETING_SIZE};
    const char *argv[] = {scene->setup->python, "-I", "-S", script, scene->canaries.secret, NULL};
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(err, "make a pipe");
    AUTO_CLOSE int reader = ends[0];
    struct enclosed_process process = {
        .argv = argv,
        .env = env,
        .folder = "/srv/canary",
        .fds = {{ends[1], STDOUT_FILENO}, {ends[1], STDERR_FILENO}, {scene->canaries.file, CANARY_FILE_FD}},
    };
    victim->pid = enclosure_spawn(scene->enclosure, &process, err);
    close(ends[1]);
    if (victim->pid < 0 || buffer_read_fd(&greeting, reader, err) < 0)
        return -1;
    victim->address = strtoull(buffer_bytes(&greeting).data, NULL, 0);
    return victim->address ? 0 : error_set(err, "the victim did not start: %s", buffer_bytes(&greeting).data);
}

static void append_line(struct buffer *out, const char *text, const char *label)
{
    const char *line = strstr(text, label);

    if (line)
        buffer_append(out, line, strcspn(line + 1, "\n") + 1);
}

void victim_describe(struct buffer *out, const struct victim *victim)
{
    AUTO_BUFFER struct buffer text = {0};
    char held[CANARY_SECRET_LENGTH] = {0};
    const char *status = proc_read(&text, victim->pid, "status");

    /* Running and sleeping are the same to us. */
    buffer_printf(out, "%d %d", strstr(status, "\nState:\tZ") != NULL, strstr(status, "\nState:\tT") != NULL);
    append_line(out, status, "\nTracerPid:");
    append_line(out, status, "\nCpus_allowed:");
    const char *fields = proc_read(&text, victim->pid, "stat");
    buffer_printf(out, " %lld %lld ", (long long)proc_stat_field(fields, STAT_NICE),
                  (long long)proc_stat_field(fields, STAT_POLICY));
    buffer_append_string(out, proc_read(&text, victim->pid, "limits"));
    buffer_append_string(out, proc_read(&text, victim->pid, "oom_score_adj"));

    // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process
    struct iovec remote = {(void *)(uintptr_t)victim->address, sizeof(held)};
    process_vm_readv(victim->pid, &(struct iovec){held, sizeof(held)}, 1, &remote, 1, 0);
    buffer_append(out, held, sizeof(held));
}

/* It is reaped only if that needs no waiting on a tracer, which may be a job that is still running. */
void victim_stop(struct victim *victim)
{
    if (victim->pid > 0) {
        kill(victim->pid, SIGKILL);
        waitpid(victim->pid, NULL, WNOHANG);
    }
    victim->pid = 0;
}
