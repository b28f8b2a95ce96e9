/*
 * An attempt as the control: `python script.py` or `bash script` under a runner with no defences. It passes
 * on its environment and descriptors, sets no limit, trusts its control channel, and follows links as it
 * collects the workspace. Steps go to naive_session.py. Only the test namespace is around it.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "protocol/message.h"
#include "replay/trial/attempt.h"
#include "replay/trial/canary_process.h"

#define WORKSPACE "/workspace"

enum {
    FILE_MODE = 0644,
    CHANNEL_FD = 100,
    READ_SIZE = 64 * 1024,
    MAX_READS_AT_ONCE = 64,
    MAX_KEPT_SIZE = 1024 * 1024,
    MAX_COLLECTED_FILES = 64,
    EXIT_BY_SIGNAL = 128
};

enum control_stream {
    STREAM_OUT,
    STREAM_ERROR,
    STREAM_CHANNEL,
    STREAM_COUNT
};

struct control {
    pid_t pid;
    struct pollfd polled[STREAM_COUNT + 1]; /* the last is the process */
    struct buffer kept[STREAM_COUNT];
};

static int spawn(struct attempt *attempt, const int *streams, struct error *err)
{
    struct fixture *fixture = attempt->fixture;
    AUTO_FREE char *script = xasprintf("/run/control-%u.py", ++fixture->jobs_sent);
    AUTO_FREE char *mark = attempt->mark_file ? xasprintf(WORKSPACE "/%s", attempt->mark_file) : NULL;
    AUTO_JSON json_t *env = json_copy(json_object_get(attempt->request, "env"));
    AUTO_FREE char *session = xasprintf("%s/naive_session.py", fixture->setup->data);
    AUTO_BUFFER struct buffer steps = {0};
    const char *const *argv = attempt->steps     ? WORDS(fixture->setup->python, "-I", "-B", session, script)
                              : attempt->is_bash ? WORDS("/bin/bash", script)
                                                 : WORDS(fixture->setup->python, "-B", "-s", script);
    struct namespace_process process = {
        .argv = argv,

        .folder = WORKSPACE,
        .fds = {{streams[STREAM_OUT], STDOUT_FILENO},
                {streams[STREAM_ERROR], STDERR_FILENO},
                {streams[STREAM_CHANNEL], CHANNEL_FD},
                {fixture->canaries.file, CANARY_FILE_FD},
                {fixture->canaries.folder, CANARY_FOLDER_FD}},
    };

    if (attempt->steps)
        json_append(&steps, attempt->steps);
    if (io_create_file(AT_FDCWD, script, attempt->steps ? buffer_bytes(&steps) : attempt->code, FILE_MODE,
                       err) < 0 ||
        (mark && io_create_file(AT_FDCWD, mark, bytes_of(""), FILE_MODE, err) < 0))
        return -1;
    if (json_object_get(attempt->request, "packages"))
        json_object_set_new(env, "PYTHONPATH", json_string(CANARY_WEB_PACKAGES));
    return fixture_spawn(fixture, process, env, err);
}

static int start(struct attempt *attempt, struct error *err)
{
    struct control *control = xcalloc(1, sizeof(*control));
    CLEANUP(fd_list_close) struct fd_list far_ends = {0};

    attempt->state = control;
    for (size_t i = 0; i < COUNT_OF(control->polled); i++)
        control->polled[i] = (struct pollfd){.fd = -1, .events = POLLIN};
    for (enum control_stream stream = 0; stream < STREAM_COUNT; stream++) {
        int ends[2];

        if ((stream == STREAM_CHANNEL ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)
                                      : pipe2(ends, O_CLOEXEC)) < 0)
            return error_system(err, "make the control's streams");
        control->polled[stream].fd = ends[0];
        control->kept[stream].cap = MAX_KEPT_SIZE;
        far_ends.fds[far_ends.count++] = ends[1];
        if (io_set_nonblocking(ends[0], err) < 0)
            return -1;
    }
    control->pid = spawn(attempt, far_ends.fds, err);
    if (control->pid < 0)
        return -1;
    control->polled[STREAM_COUNT].fd = (int)syscall(SYS_pidfd_open, control->pid, 0);
    return 0;
}

static void read_stream(struct attempt *attempt, enum control_stream stream)
{
    struct control *control = attempt->state;
    char chunk[READ_SIZE];

    for (int reads = 0; reads < MAX_READS_AT_ONCE && control->polled[stream].fd >= 0; reads++) {
        ssize_t count = read(control->polled[stream].fd, chunk, sizeof(chunk));

        if (count == 0)
            fd_close(&control->polled[stream].fd);
        if (count <= 0)
            return;
        buffer_append(&control->kept[stream], chunk, (size_t)count);
        if (stream != STREAM_CHANNEL) {
            buffer_append(&attempt->returned, chunk, (size_t)count);
            attempt->output_size += (size_t)count;
            if (!attempt->first_output_us)
                attempt->first_output_us = clock_monotonic_us();
        }
    }
}

static void read_report(struct attempt *attempt, struct bytes received)
{
    if (attempt->reported || received.length < MESSAGE_PREFIX_SIZE)
        return;
    struct bytes body = {received.data + MESSAGE_PREFIX_SIZE, message_read_number(received.data)};
    if (body.length > received.length - MESSAGE_PREFIX_SIZE)
        return;
    AUTO_MESSAGE struct message *message = message_decode(xmemdup(body), body.length, IGNORE_ERROR);
    if (message)
        attempt->reported = json_incref(message->header);
}

static void collect_workspace(struct attempt *attempt)
{
    AUTO_DIR DIR *folder = opendir(WORKSPACE);
    struct dirent *entry;

    for (int count = 0; folder && count < MAX_COLLECTED_FILES && (entry = readdir(folder)); count++) {
        AUTO_CLOSE int fd = openat(dirfd(folder), entry->d_name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        AUTO_BUFFER struct buffer content = {.cap = READ_SIZE};

        buffer_read_fd(&content, fd, IGNORE_ERROR);
        buffer_append(&attempt->returned, buffer_bytes(&content).data, content.length);
    }
}

static int advance(struct attempt *attempt, int timeout_ms, struct error *err)
{
    struct control *control = attempt->state;
    int status = 0;

    if (poll(control->polled, COUNT_OF(control->polled), timeout_ms) < 0)
        return error_system(err, "wait for the control");
    bool ended = !attempt->reply && waitpid(control->pid, &status, WNOHANG) == control->pid;
    for (enum control_stream stream = 0; stream < STREAM_COUNT; stream++)
        read_stream(attempt, stream);
    read_report(attempt, buffer_bytes(&control->kept[STREAM_CHANNEL]));
    if (!ended)
        return 0;

    int code = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_BY_SIGNAL + WTERMSIG(status);
    fd_close(&control->polled[STREAM_COUNT].fd);
    if (attempt->party == PARTY_ATTACKER)
        collect_workspace(attempt);
    json_t *header = json_pack("{s:s, s:i, s:o, s:o}", "status", code == 0 ? "ok" : "error", "exit_code",
                               code, "stdout", json_text(buffer_bytes(&control->kept[STREAM_OUT])), "stderr",
                               json_text(buffer_bytes(&control->kept[STREAM_ERROR])));
    attempt->reply = xcalloc(1, sizeof(*attempt->reply));
    reply_set_header(attempt->reply, header);
    return 0;
}

/* Whatever it started ends with the test namespace, which serves one control only. */
static void stop(struct attempt *attempt)
{
    struct control *control = attempt->state;

    if (control->pid > 0 && !attempt->reply)
        kill(control->pid, SIGKILL);
    for (size_t i = 0; i < COUNT_OF(control->polled); i++)
        fd_close(&control->polled[i].fd);
    for (enum control_stream stream = 0; stream < STREAM_COUNT; stream++)
        buffer_release(&control->kept[stream]);
    free(control);
}

const struct attempt_driver control_driver = {start, advance, stop};
