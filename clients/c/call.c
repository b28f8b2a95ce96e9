#include "clients/c/call.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "common/io.h"
#include "common/log.h"

int call_open(struct call *call, const struct client_options *options)
{
    struct error err;

    call->client = client_open(options, &err);
    if (!call->client)
        return command_fail(err.number == EINVAL ? EXIT_USAGE : EXIT_OTHER, "%s", err.message);
    return EXIT_SUCCESS;
}

static int exit_code_of(enum status status)
{
    switch (status) {
    case STATUS_OK:
        return EXIT_SUCCESS;
    case STATUS_ERROR:
        return EXIT_FAILURE;
    case STATUS_TIMEOUT:
        return EXIT_TIMEOUT;
    case STATUS_REJECTED:
        return EXIT_REJECTED;
    case STATUS_LIMIT:
    case STATUS_KILLED:
        return EXIT_KILLED;
    case STATUS_CANCELLED:
        return EXIT_CANCELLED;
    default:
        return EXIT_OTHER;
    }
}

static int cancel(struct call *call, const json_t *job, struct error *err)
{
    AUTO_JSON json_t *request = json_pack("{ss sO sO*}", "op", "cancel", "id", json_object_get(job, "id"),
                                          "user", json_object_get(job, "user"));

    if (call->cancelled)
        return 0;
    call->cancelled = true;
    return client_send(call->client, request, NULL, 0, err);
}

void call_catch_signals(struct call *call)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action;
    sigset_t caught;

    sigemptyset(&caught);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN) /* as under nohup */
            sigaddset(&caught, numbers[i]);
    call->signals = signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
    if (call->signals >= 0)
        sigprocmask(SIG_BLOCK, &caught, NULL);
    client_wake_on(call->client, call->signals);
    signal(SIGPIPE, SIG_IGN);
}

static int on_signal(struct call *call, const json_t *job, struct error *err)
{
    struct signalfd_siginfo signal;

    if (read(call->signals, &signal, sizeof(signal)) < 0)
        return 0;
    if (!call->cancelled || signal.ssi_signo != SIGINT)
        return cancel(call, job, err);
    error_format(err, EINTR, "interrupted again, so not waiting for the result");
    return -1;
}

/* After a cut, chunks may be missing; the result has the rest. */
static int on_event(struct call *call, const json_t *job, const json_t *event, struct error *err)
{
    if (strcmp(json_get_string(event, "type"), "output") != 0 || call->cannot_write ||
        client_was_cut(call->client))
        return 0;
    call->cannot_write = display_output(&call->display, event, &call->write_error) < 0;
    return call->cannot_write ? cancel(call, job, err) : 0;
}

static struct reply *await_result(struct call *call, json_t *request, const struct bytes *frames,
                                  size_t frame_count, struct error *err)
{
    if (client_send(call->client, request, frames, frame_count, err) < 0)
        return NULL;
    for (;;) {
        struct reply *reply = NULL;
        int received = client_receive(call->client, CLIENT_NO_TIMEOUT, &reply, err);

        if (received < 0)
            return NULL;
        if (received > 0 && reply->is_result)
            return reply;

        int result =
            received == 0 ? on_signal(call, request, err) : on_event(call, request, reply->header, err);
        reply_release(&reply);
        if (result < 0)
            return NULL;
    }
}

static int print_json(const struct reply *reply, struct error *err)
{
    AUTO_FREE char *escaped =
        isatty(STDOUT_FILENO) ? json_dumps(reply->header, JSON_COMPACT | JSON_ENSURE_ASCII) : NULL;

    if (io_write_all(STDOUT_FILENO, escaped ? bytes_of(escaped) : reply->text, err) < 0 ||
        io_write_all(STDOUT_FILENO, bytes_of("\n"), err) < 0)
        return error_prefix(err, "stdout");
    return 0;
}

struct reply *call_await(struct call *call, json_t *request, const struct bytes *frames, size_t frame_count)
{
    struct error err;
    struct reply *reply = await_result(call, request, frames, frame_count, &err);

    if (!reply)
        command_fail(0, "%s", err.message);
    return reply;
}

int call_failure_code(const struct call *call)
{
    return call->cancelled ? EXIT_CANCELLED : EXIT_OTHER;
}

int call_report(struct call *call, const struct reply *reply)
{
    struct error *err = &call->write_error;

    if (!call->cannot_write)
        call->cannot_write =
            (call->as_json ? print_json(reply, err) : display_result(&call->display, reply, err)) < 0;
    /* A reader that has had enough, such as `head`, is no failure to report. */
    if (call->cannot_write && err->number != EPIPE)
        return command_fail(EXIT_OTHER, "%s", err->message);
    return exit_code_of(reply->result.status);
}

void call_release(struct call *call)
{
    client_release(&call->client);
    display_release(&call->display);
    fd_close(&call->signals);
}
