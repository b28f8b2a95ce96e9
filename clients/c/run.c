#include "clients/c/run.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "clients/c/display.h"
#include "common/io.h"
#include "common/log.h"
#include "common/process.h"

enum {
    EXIT_TIMEOUT = 124,
    EXIT_OTHER = 125,
    EXIT_REJECTED = 126,
    EXIT_CANCELLED = 130,
    EXIT_KILLED = 137
};

struct run {
    const struct run_options *options;
    struct run_request request;
    struct display display;
    struct client *client;
    int output_fd;
    int signals;
    bool cancelled;
    bool cannot_write; /* then `write_error` says why */
    struct error write_error;
};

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

static int cancel(struct run *run, struct error *err)
{
    AUTO_JSON json_t *request =
        json_pack("{ss sO sO*}", "op", "cancel", "id", json_object_get(run->request.header, "id"), "user",
                  json_object_get(run->request.header, "user"));

    if (run->cancelled)
        return 0;
    run->cancelled = true;
    return client_send(run->client, request, NULL, 0, err);
}

/* From here on a signal cancels the job, which a shared service would otherwise go on running. */
static void catch_signals(struct run *run)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action;
    sigset_t caught;

    sigemptyset(&caught);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN) /* as under nohup */
            sigaddset(&caught, numbers[i]);
    run->signals = signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
    if (run->signals >= 0)
        sigprocmask(SIG_BLOCK, &caught, NULL);
    client_wake_on(run->client, run->signals);
    signal(SIGPIPE, SIG_IGN);
}

static int on_signal(struct run *run, struct error *err)
{
    struct signalfd_siginfo signal;

    if (read(run->signals, &signal, sizeof(signal)) < 0)
        return 0;
    if (!run->cancelled || signal.ssi_signo != SIGINT)
        return cancel(run, err);
    error_format(err, EINTR, "interrupted again, so not waiting for the result");
    return -1;
}

/* After a cut, chunks may be missing; the result has the rest. */
static int on_event(struct run *run, const json_t *event, struct error *err)
{
    if (strcmp(json_get_string(event, "type"), "output") != 0 || run->cannot_write ||
        client_was_cut(run->client))
        return 0;
    run->cannot_write = display_output(&run->display, event, &run->write_error) < 0;
    return run->cannot_write ? cancel(run, err) : 0;
}

static struct reply *await_result(struct run *run, struct error *err)
{
    if (client_send(run->client, run->request.header, run->request.frames, run->request.frame_count, err) < 0)
        return NULL;
    for (;;) {
        struct reply *reply = NULL;
        int received = client_receive(run->client, CLIENT_NO_TIMEOUT, &reply, err);

        if (received < 0)
            return NULL;
        if (received > 0 && reply->is_result)
            return reply;

        int result = received == 0 ? on_signal(run, err) : on_event(run, reply->header, err);
        reply_release(&reply);
        if (result < 0)
            return NULL;
    }
}

static int print_json(struct reply *reply, struct error *err)
{
    AUTO_FREE char *escaped =
        isatty(STDOUT_FILENO) ? json_dumps(reply->header, JSON_COMPACT | JSON_ENSURE_ASCII) : NULL;

    if (io_write_all(STDOUT_FILENO, escaped ? bytes_of(escaped) : reply->text, err) < 0 ||
        io_write_all(STDOUT_FILENO, bytes_of("\n"), err) < 0)
        return error_prefix(err, "stdout");
    return 0;
}

/* The name is the job's, and untrusted. This follows no link and replaces no file. */
static int save(int folder_fd, const char *name, struct bytes content, struct error *err)
{
    AUTO_FREE char *path = xstrdup(name);
    AUTO_CLOSE int parent = fcntl(folder_fd, F_DUPFD_CLOEXEC, 0);
    char *part = path;

    for (char *slash; (slash = strchr(part, '/')); part = slash + 1) {
        *slash = '\0';
        if (!*part || strcmp(part, "..") == 0)
            return error_set(err, "the name %s leads out of the folder", name);
        mkdirat(parent, part, ACCESSPERMS);

        int next = openat(parent, part, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (next < 0)
            return error_system(err, "make a folder for %s", name);
        fd_close(&parent);
        parent = next;
    }
    return io_create_file(parent, part, content, DEFFILEMODE, err);
}

static int save_figure(int folder_fd, size_t number, struct bytes base64, struct error *err)
{
    AUTO_FREE char *name = xasprintf("figure-%zu.png", number);
    AUTO_FREE char *image = xmalloc(base64.length);
    size_t size;

    if (sodium_base642bin((unsigned char *)image, base64.length, base64.data, base64.length, "\n", &size,
                          NULL, sodium_base64_VARIANT_ORIGINAL) < 0)
        return error_set(err, "%s is not valid base64", name);
    return save(folder_fd, name, (struct bytes){image, size}, err);
}

/* A name that is taken fails, after all the others have been written. */
static int save_files(int folder_fd, struct reply *reply, struct error *err)
{
    size_t figures = 0;
    int result = 0;

    for (size_t i = 0; i < reply->result.files.count && i < reply->frames.count; i++)
        if (save(folder_fd, reply->result.files.items[i].name, reply->frames.items[i], err) < 0)
            result = -1;
    FOR_EACH (rich, reply->result.results) {
        struct bytes png = json_get_bytes(rich->data, "image/png");

        if (png.length > 0 && save_figure(folder_fd, ++figures, png, err) < 0)
            result = -1;
    }
    return result;
}

static int report(struct run *run, struct reply *reply)
{
    struct error *err = &run->write_error;

    if (!run->cannot_write)
        run->cannot_write =
            (run->options->as_json ? print_json(reply, err) : display_result(&run->display, reply, err)) < 0;
    /* A reader that has had enough, such as `head`, is no failure to report. */
    if (run->cannot_write)
        return err->number == EPIPE ? exit_code_of(reply->result.status)
                                    : command_fail(EXIT_OTHER, "%s", err->message);
    if (run->options->output && save_files(run->output_fd, reply, err) < 0)
        return command_fail(EXIT_OTHER, "%s: %s", run->options->output, err->message);
    return exit_code_of(reply->result.status);
}

static int open_output(struct run *run, struct error *err)
{
    if (io_make_folders(AT_FDCWD, run->options->output, ACCESSPERMS, err) < 0)
        return -1;
    run->output_fd = open(run->options->output, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return run->output_fd < 0 ? error_system(err, "open %s", run->options->output) : 0;
}

static int execute(struct run *run)
{
    struct error err;

    if (run_request_build(&run->request, run->options, &err) < 0)
        return command_fail(err.number == EILSEQ || err.number == EFBIG ? EXIT_OTHER : EXIT_USAGE, "%s",
                            err.message);
    if (run->options->output && open_output(run, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.message);
    if (!run->options->as_json)
        json_object_set_new(run->request.header, "stream", json_true());
    if (!run->options->as_json && !run->options->output)
        json_object_set_new(run->request.header, "collect", json_false());

    run->client = client_open(&run->options->client, &err);
    if (!run->client)
        return command_fail(err.number == EINVAL ? EXIT_USAGE : EXIT_OTHER, "%s", err.message);
    catch_signals(run);

    AUTO_REPLY struct reply *reply = await_result(run, &err);
    if (!reply)
        return command_fail(run->cancelled ? EXIT_CANCELLED : EXIT_OTHER, "%s", err.message);
    return report(run, reply);
}

int run_program(const struct run_options *options)
{
    struct run run = {options, .output_fd = -1, .signals = -1};

    run.display.program = options->code                        ? "<string>"
                          : strcmp(options->program, "-") == 0 ? "<stdin>"
                                                               : options->program;
    process_fill_standard_fds();
    int exit_code = execute(&run);
    client_release(&run.client);
    run_request_release(&run.request);
    display_release(&run.display);
    fd_close(&run.output_fd);
    fd_close(&run.signals);
    return exit_code;
}
