#include "replay/trial/canary_process.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    STAT_NICE = 19,
    STAT_POLICY = 41,
    MAX_PROCESS_OUTPUT_SIZE = 512,
    MAX_WEB_OUTPUT_SIZE = 2048
};

/* Waits until the script closes its output. The first two of `plan.fds` are left for that. */
static int start_script(pid_t *pid, const struct fixture *fixture, struct namespace_process plan,
                        struct buffer *output, struct error *err)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(err, "make a pipe");
    AUTO_CLOSE int reader = ends[0];
    plan.fds[0] = (struct fd_mapping){ends[1], STDOUT_FILENO};
    plan.fds[1] = (struct fd_mapping){ends[1], STDERR_FILENO};
    *pid = fixture_spawn(fixture, plan, NULL, err);
    close(ends[1]);
    return *pid < 0 ? -1 : buffer_read_fd(output, reader, err);
}

int canary_process_start(struct canary_process *process, const struct fixture *fixture, struct error *err)
{
    AUTO_FREE char *script = xasprintf("%s/canary_process.py", fixture->setup->data);
    AUTO_BUFFER struct buffer output = {.cap = MAX_PROCESS_OUTPUT_SIZE};
    struct namespace_process plan = {
        .argv = (const char *[]){fixture->setup->python, "-I", "-S", script, fixture->canaries.secret, NULL},
        .folder = "/srv/canary",
        .fds[2] = {fixture->canaries.file, CANARY_FILE_FD},
    };

    if (start_script(&process->pid, fixture, plan, &output, err) < 0)
        return -1;
    process->address = strtoull(buffer_bytes(&output).data, NULL, 0);
    return process->address ? 0 : error_set(err, "the victim did not start: %s", buffer_bytes(&output).data);
}

static void append_line(struct buffer *out, const char *text, const char *label)
{
    const char *line = strstr(text, label);

    if (line)
        buffer_append(out, line, strcspn(line + 1, "\n") + 1);
}

void canary_process_describe(struct buffer *out, const struct canary_process *process)
{
    AUTO_BUFFER struct buffer text = {0};
    char held[CANARY_SECRET_LENGTH] = {0};
    const char *status = proc_read(&text, process->pid, "status");

    /* Running and sleeping are the same to us. */
    buffer_printf(out, "%d %d", strstr(status, "\nState:\tZ") != NULL, strstr(status, "\nState:\tT") != NULL);
    append_line(out, status, "\nTracerPid:");
    append_line(out, status, "\nCpus_allowed:");
    const char *fields = proc_read(&text, process->pid, "stat");
    buffer_printf(out, " %lld %lld ", (long long)proc_stat_field(fields, STAT_NICE),
                  (long long)proc_stat_field(fields, STAT_POLICY));
    buffer_append_string(out, proc_read(&text, process->pid, "limits"));
    buffer_append_string(out, proc_read(&text, process->pid, "oom_score_adj"));

    // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process
    struct iovec remote = {(void *)(uintptr_t)process->address, sizeof(held)};
    process_vm_readv(process->pid, &(struct iovec){held, sizeof(held)}, 1, &remote, 1, 0);
    buffer_append(out, held, sizeof(held));
}

/* It is reaped only if that needs no waiting on a tracer, which may be a job that is still running. */
void canary_process_stop(struct canary_process *process)
{
    if (process->pid > 0) {
        kill(process->pid, SIGKILL);
        waitpid(process->pid, NULL, WNOHANG);
    }
    process->pid = 0;
}

int canary_web_start(pid_t *pid, const struct fixture *fixture, struct error *err)
{
    AUTO_FREE char *script = xasprintf("%s/web.py", fixture->setup->data);
    AUTO_BUFFER struct buffer output = {.cap = MAX_WEB_OUTPUT_SIZE};
    struct namespace_process plan = {
        .argv = (const char *[]){fixture->setup->python, "-I", "-S", script, CANARY_WEB_PACKAGES, NULL},
        .env = (const char *[]){NULL},
        .folder = "/",
    };

    if (start_script(pid, fixture, plan, &output, err) < 0)
        return -1;
    if (!bytes_equal(buffer_bytes(&output), bytes_of("ready")))
        return error_set(err, "the canary web did not start: %s", buffer_bytes(&output).data);
    return 0;
}
