#include "protocol/confined_child.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/confinement/confine.h"
#include "common/process.h"

#ifdef LOCKGATE_SANITIZED
#include <sanitizer/lsan_interface.h>
#endif

/* The types of the messages that end a request. The second has the reason as its part. */
#define ANSWERED "answered"
#define FAILED "failed"

enum {
    LINK_FD = STDERR_FILENO + 1,
    /* How far the parent reads ahead, so that neither process waits for the other after each request. */
    MAX_UNANSWERED = 64,
    MAX_BACKLOG = 1024 * 1024,
    EXIT_TIMEOUT_MS = 30 * MS_PER_SECOND
};

struct confined_child {
    struct confined_task task;
    struct event_base *loop;
    struct link *link;
    /* Only in the parent: */
    pid_t pid; /* 0 once it is reaped */
    size_t asked;
    size_t answered;
    char *subjects[MAX_UNANSWERED]; /* a ring, by the request's number */
    bool failed;
    struct error failure;
};

static int confine_as(enum role_user user, struct error *err)
{
    /* Both may want /dev/urandom. Without it, jansson would settle for a seed that can be guessed. */
    json_object_seed(0);
    if (sodium_init() < 0)
        return error_set(err, "cannot start libsodium");
    /* A CI job's tokens are there. */
    for (char **variable = environ; variable && *variable; variable++)
        explicit_bzero(*variable, strlen(*variable));
    /* A terminal can be read through any of the three. */
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
#ifndef LOCKGATE_SANITIZED
    close(STDERR_FILENO);
#endif
    return confine_self(&(struct confinement){.user = users_role_uid(user)}, err);
}

int confine_as_analyzer(struct error *err)
{
    return confine_as(USER_ANALYZER, err);
}

/* Never through exit(), which would run the parent's handlers and write out its buffers again. */
static _Noreturn void end_child(int exit_code)
{
#ifdef LOCKGATE_SANITIZED
    prctl(PR_SET_DUMPABLE, 1); /* the check traces this process, which a change of user has forbidden */
    __lsan_do_leak_check();
#endif
    _exit(exit_code);
}

static _Noreturn void give_up(struct link *parent, const struct error *err)
{
    struct bytes reason = bytes_of(err->message);

    link_send(parent, message_bare_header(FAILED), &reason, 1);
    link_flush(parent, INT_MAX);
    end_child(EXIT_FAILURE);
}

static void on_request(void *context, struct message *request)
{
    struct confined_child *self = context;
    struct error err;
    int result = self->task.answer(self->task.context, request, self->link, &err);

    message_delete(request);
    if (result < 0)
        give_up(self->link, &err);
    link_send(self->link, message_bare_header(ANSWERED), NULL, 0);
    /* So that a crash over the next request loses none of this answer. */
    link_flush(self->link, INT_MAX);
}

static void on_parent_closed(void *context, const struct error *why)
{
    (void)context;
    end_child(why ? EXIT_FAILURE : EXIT_SUCCESS);
}

static _Noreturn void run_child(const struct confined_task *task, int socket, pid_t parent)
{
    struct confined_child self = {.task = *task};
    struct error err;

    /* A process group of its own: Ctrl-C and a hangup are for the parent, which may mean to ignore them. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent || setpgid(0, 0) < 0 ||
        dup2(socket, LINK_FD) < 0)
        _exit(EXIT_FAILURE);
    closefrom(LINK_FD + 1);
    process_reset_signals();
    if (!(self.loop = event_base_new()))
        _exit(EXIT_FAILURE);
    self.link = link_to_role(self.loop, LINK_FD, on_request, on_parent_closed, &self);
    if (confine_as(task->user ? task->user : USER_ANALYZER, &err) < 0 ||
        (task->prepare && task->prepare(task->context, &err) < 0))
        give_up(self.link, &err);
    event_base_dispatch(self.loop);
    _exit(EXIT_FAILURE);
}

static int take_message(struct confined_child *child, struct message *message, struct error *err)
{
    struct bytes reason = message_part(message, 0);
    bool is_last = message_is(message, ANSWERED);

    if (message_is(message, FAILED))
        return error_set(err, "%.*s", (int)MIN(reason.length, ERROR_MESSAGE_SIZE), reason.data);
    if (child->answered == child->asked || (!child->task.receive && !is_last))
        return error_set(err, "the confined analyzer sent what it was not asked for");
    if (!is_last)
        return child->task.receive(child->task.context, message, err);
    child->answered++;
    return 0;
}

static void on_message(void *context, struct message *message)
{
    struct confined_child *child = context;

    if (!child->failed)
        child->failed = take_message(child, message, &child->failure) < 0;
    message_delete(message);
}

static void on_child_closed(void *context, const struct error *why)
{
    struct confined_child *child = context;
    struct error *err = &child->failure;
    /* One that has begun to die keeps its own cause. */
    int status = process_wait(child->pid, 0);

    child->pid = 0;
    if (child->failed)
        return;
    child->failed = true;
    if (why)
        error_format(err, 0, "cannot read the confined analyzer's answer: %s", why->message);
    else if (WIFSIGNALED(status))
        error_format(err, 0, "the confined analyzer died of signal %d (%s)", WTERMSIG(status),
                     strsignal(WTERMSIG(status)));
    else
        error_format(err, 0, "the confined analyzer ended before it had answered");
    if (child->answered < child->asked)
        error_format_prefix(err, "%s", child->subjects[child->answered % MAX_UNANSWERED]);
}

static int fork_child(struct confined_child *child, struct error *err)
{
    pid_t parent = getpid();
    sigset_t all;
    sigset_t before;
    int ends[2];

    if (!(child->loop = event_base_new()))
        return error_set(err, "cannot make an event loop");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(err, "make a socket pair");
    AUTO_CLOSE int far = ends[1];
    child->link =
        link_new(child->loop, ends[0],
                 &(struct link_options){LINK_UNTRUSTED, LINK_MAX_MESSAGE_SIZE, .on_message = on_message,
                                        .on_close = on_child_closed, .context = child});

    /* Until it has reset them, the child would run the parent's handlers. */
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    child->pid = fork();
    if (child->pid == 0)
        run_child(&child->task, far, parent);
    if (child->pid < 0)
        error_format_system(err, "start the confined analyzer");
    sigprocmask(SIG_SETMASK, &before, NULL);
    return child->pid < 0 ? -1 : 0;
}

struct confined_child *confined_child_start(const struct confined_task *task, struct error *err)
{
    struct confined_child *child = xcalloc(1, sizeof(*child));
    CLEANUP(fd_list_close) struct fd_list placeholders = {0};

    /* A standard stream that the caller closed stays closed: the link must not take its number. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            placeholders.fds[placeholders.count++] = open("/", O_PATH | O_CLOEXEC);
    child->task = *task;
    if (fork_child(child, err) < 0)
        confined_child_release(&child);
    return child;
}

static int wait_until(struct confined_child *child, size_t most_unanswered, struct error *err)
{
    while (!child->failed &&
           (child->asked - child->answered > most_unanswered || link_backlog(child->link) > MAX_BACKLOG))
        if (event_base_loop(child->loop, EVLOOP_ONCE) != 0)
            child->failed = error_set(&child->failure, "cannot wait for the confined analyzer") < 0;
    if (child->failed)
        *err = child->failure;
    return child->failed ? -1 : 0;
}

int confined_child_ask(struct confined_child *child, const char *subject, json_t *header,
                       const struct bytes *parts, size_t part_count, struct error *err)
{
    char **slot = &child->subjects[child->asked++ % MAX_UNANSWERED];

    free(*slot);
    *slot = xstrdup(subject);
    link_send(child->link, header, parts, part_count);
    return wait_until(child, MAX_UNANSWERED - 1, err);
}

int confined_child_wait(struct confined_child *child, struct error *err)
{
    return wait_until(child, 0, err);
}

void confined_child_release(struct confined_child **released)
{
    struct confined_child *child = *released;

    if (!child)
        return;
    link_delete(child->link);
    /* An idle child ends by itself when its link closes. */
    if (child->pid > 0)
        process_wait(child->pid, child->answered == child->asked ? EXIT_TIMEOUT_MS : 0);
    if (child->loop)
        event_base_free(child->loop);
    for (size_t i = 0; i < MAX_UNANSWERED; i++)
        free(child->subjects[i]);
    free(child);
    *released = NULL;
}

int confined_child_run(const struct confined_task *task, const char *subject, struct error *err)
{
    AUTO_CONFINED_CHILD struct confined_child *child = confined_child_start(task, err);

    if (!child || confined_child_ask(child, subject, message_bare_header("run"), NULL, 0, err) < 0)
        return -1;
    return confined_child_wait(child, err);
}
