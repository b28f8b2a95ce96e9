#include "replay/namespace/namespace_call.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/confinement/privileges.h"
#include "common/process.h"
#include "common/text.h"
#include "protocol/users.h"

#define MAX_ANSWER_SIZE (2048 * MIB)

struct call {
    namespace_work *work;
    const void *context;
    int socket;
};

static char *environment[] = {"PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8", "HOME=/", NULL};

static int leave_caller(int socket, struct error *err)
{
    environ = environment;
    test_namespace_close_all_but(socket);
    close(STDIN_FILENO);
    process_fill_standard_fds();
    if (dup2(socket, STDOUT_FILENO) < 0 || dup2(socket, STDERR_FILENO) < 0)
        return error_system(err, "redirect the output");
    return privileges_become(users_role_uid(USER_ANALYZER), err);
}

static void run_inside(void *context, const struct test_namespace *ns, const struct error *failure)
{
    const struct call *call = context;
    struct error err;

    (void)ns;
    if (!failure && leave_caller(call->socket, &err) == 0 && call->work(call->context, &err) == 0)
        test_namespace_report(call->socket, json_pack("{s:b}", "end", true));
    else
        test_namespace_report_fatal(call->socket, failure, &err);
}

static void show_line(struct bytes line)
{
    AUTO_BUFFER struct buffer shown = {0};

    text_append_printable(&shown, line, false);
    fprintf(stderr, "%s\n", buffer_bytes(&shown).data);
}

static json_t *read_lines(struct bytes rest, struct error *err)
{
    AUTO_JSON json_t *objects = json_array();

    for (const char *end; (end = memchr(rest.data, '\n', rest.length));) {
        struct bytes line = {rest.data, (size_t)(end - rest.data)};

        rest = (struct bytes){end + 1, rest.length - line.length - 1};
        if (*line.data != '{') {
            show_line(line);
            continue;
        }
        AUTO_JSON json_t *object = test_namespace_read_report(line, err);
        if (!object)
            return NULL;
        if (json_get_bool(object, "end"))
            return json_incref(objects);
        json_array_append(objects, object);
    }
    error_format(err, EPIPE, "the enclosure ended before it had answered");
    return NULL;
}

json_t *namespace_call(const struct test_namespace_plan *plan, namespace_work *work, const void *context,
                       struct error *err)
{
    AUTO_BUFFER struct buffer answer = {.cap = MAX_ANSWER_SIZE};
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        error_format_system(err, "make a socket pair");
        return NULL;
    }
    AUTO_CLOSE int near = ends[0];
    struct call call = {work, context, ends[1]};
    pid_t supervisor = test_namespace_start(plan, call.socket, run_inside, &call, err);
    fd_close(&call.socket);
    if (supervisor < 0)
        return NULL;

    /* The supervisor holds the socket too, until it has removed everything. */
    int result = buffer_read_fd(&answer, near, err);
    if (result < 0)
        kill(supervisor, SIGTERM);
    waitpid(supervisor, NULL, 0);
    return result < 0 ? NULL : read_lines(buffer_bytes(&answer), err);
}
