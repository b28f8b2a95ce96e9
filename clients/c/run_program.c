#include "clients/c/run_program.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/python/encoding.h"
#include "clients/c/display.h"
#include "common/io.h"
#include "common/log.h"
#include "common/process.h"
#include "common/text.h"

/* The most that any config allows; the service applies its own limits. */
#define MAX_TEXT_SIZE (16 * MIB)
#define MAX_FILES_SIZE (512 * MIB)
#define MAX_NUMBER 1e9

enum {
    EXIT_TIMEOUT = 124,
    EXIT_OTHER = 125,
    EXIT_REJECTED = 126,
    EXIT_CANCELLED = 130,
    EXIT_KILLED = 137
};

struct run {
    const struct run_options *options;
    json_t *request;
    struct bytes *frames; /* the files that go with it */
    size_t frame_count;
    struct display display;
    struct client *client;
    int output_fd;
    int signals;
    bool cancelled;
    bool cannot_write; /* then `write_error` says why */
    struct error write_error;
};

static int read_source(struct buffer *out, const char *path, struct error *err)
{
    if (strcmp(path, "-") != 0)
        return buffer_read_file(out, AT_FDCWD, path, err);
    return buffer_read_fd(out, STDIN_FILENO, err) < 0 ? error_prefix(err, "stdin") : 0;
}

/* `what` names the text in an error. */
static int set_text(json_t *object, const char *key, struct bytes text, const char *what, struct error *err)
{
    size_t valid = text_valid_length(text);
    size_t line = 1;

    if (valid == text.length && json_object_set_new(object, key, json_stringn(text.data, text.length)) == 0)
        return 0;
    for (size_t i = 0; i < valid; i++)
        line += text.data[i] == '\n';
    error_format(err, EILSEQ, "%s is not valid UTF-8, on line %zu", what, line);
    return -1;
}

static int set_code(json_t *header, const struct run_options *options, struct error *err)
{
    AUTO_BUFFER struct buffer code = {.cap = MAX_TEXT_SIZE};
    AUTO_BUFFER struct buffer decoded = {0};

    if (options->code)
        return set_text(header, "code", bytes_of(options->code), "the code", err);
    if (read_source(&code, options->program, err) < 0)
        return -1;
    /* What cannot be decoded is refused as it stands, with its line. */
    bool is_decoded = encoding_decode(buffer_bytes(&code), &decoded, err) == 0;
    return set_text(header, "code", buffer_bytes(is_decoded ? &decoded : &code), "the code", err);
}

/*
 * Input travels with the request, so it has to be read to its end first. That must not hold up a program that
 * never reads it, under a parent that leaves its pipe open, nor eat the input of a shell's `while read` loop.
 */
static bool may_read_input(struct bytes code)
{
    static const char *const signs[] = {"input(", "input ", "input\n", "fileinput",
                                        "stdin",  "open(0", "read(0",  "fd/0"};

    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (memmem(code.data, code.length, signs[i], strlen(signs[i])))
            return true;
    return false;
}

static int set_input(json_t *header, const struct run_options *options, struct error *err)
{
    AUTO_BUFFER struct buffer input = {.cap = MAX_TEXT_SIZE};
    bool holds_code = options->program && strcmp(options->program, "-") == 0;
    const char *source = options->input;

    if (holds_code && source && strcmp(source, "-") == 0)
        return error_set(err, "stdin cannot be both the program and its input");
    if (!source && !holds_code && !isatty(STDIN_FILENO) && may_read_input(json_get_bytes(header, "code")))
        source = "-";
    if (source && read_source(&input, source, err) < 0)
        return -1;
    return input.length == 0 ? 0
                             : set_text(header, "stdin", buffer_bytes(&input), "the program's input", err);
}

static int set_number(json_t *header, const char *key, const char *text, bool whole, struct error *err)
{
    char *end;

    if (!text)
        return 0;

    double number = strtod(text, &end);
    if (*end || !(number > 0 && number <= MAX_NUMBER) || (whole && number != floor(number)))
        return error_set(err, "\"%s\" is not a positive %s", text,
                         whole ? "whole number of MiB" : "number of seconds");
    json_object_set_new(header, key, whole ? json_integer((json_int_t)number) : json_real(number));
    return 0;
}

static int set_environment(json_t *header, const char *const *entries, struct error *err)
{
    AUTO_JSON json_t *environment = json_object();

    for (size_t i = 0; entries[i]; i++) {
        const char *equals = strchr(entries[i], '=');

        if (!equals || equals == entries[i])
            return error_set(err, "--env takes NAME=VALUE");

        AUTO_FREE char *name = xmemdup((struct bytes){entries[i], (size_t)(equals - entries[i])});
        if (set_text(environment, name, bytes_of(equals + 1), "--env", err) < 0)
            return -1;
    }
    if (*entries)
        json_object_set(header, "env", environment);
    return 0;
}

static int add_files(struct run *run, const char *const *paths, struct error *err)
{
    AUTO_JSON json_t *files = json_array();
    size_t total = 0;

    for (size_t i = 0; paths[i]; i++) {
        AUTO_BUFFER struct buffer content = {.cap = MAX_FILES_SIZE};
        const char *slash = strrchr(paths[i], '/');

        if (buffer_read_file(&content, AT_FDCWD, paths[i], err) < 0)
            return -1;
        if ((total += content.length) > MAX_FILES_SIZE) {
            error_format(err, EFBIG, "the files are over %zu MiB together", MAX_FILES_SIZE / MIB);
            return -1;
        }
        json_array_append_new(files,
                              json_pack("{so sI}", "name", json_text(bytes_of(slash ? slash + 1 : paths[i])),
                                        "size", (json_int_t)content.length));
        run->frames = xreallocarray(run->frames, i + 1, sizeof(*run->frames));
        run->frames[i].length = content.length;
        run->frames[run->frame_count++].data = buffer_take(&content);
    }
    if (*paths)
        json_object_set(run->request, "files", files);
    return 0;
}

/* Fails with err->number EILSEQ or EFBIG for content that no request can carry. */
static int build_request(struct run *run, struct error *err)
{
    const struct run_options *options = run->options;
    const char *const names[][2] = {
        {"profile", options->client.profile}, {"user", options->user}, {"id", options->id}};
    json_t *header = run->request = json_object();

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i][1] && set_text(header, names[i][0], bytes_of(names[i][1]), names[i][0], err) < 0)
            return -1;
    if (*options->packages)
        json_object_set_new(header, "packages", json_array());
    for (size_t i = 0; options->packages[i]; i++)
        json_array_append_new(json_object_get(header, "packages"), json_text(bytes_of(options->packages[i])));
    if (set_number(header, "timeout", options->timeout, false, err) < 0 ||
        set_number(header, "memory_mib", options->memory_mib, true, err) < 0 ||
        set_environment(header, options->env, err) < 0 || add_files(run, options->files, err) < 0 ||
        set_code(header, options, err) < 0)
        return -1;
    return set_input(header, options, err);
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

static int cancel(struct run *run, struct error *err)
{
    AUTO_JSON json_t *request =
        json_pack("{ss sO sO*}", "op", "cancel", "id", json_object_get(run->request, "id"), "user",
                  json_object_get(run->request, "user"));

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
    if (client_send(run->client, run->request, run->frames, run->frame_count, err) < 0)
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

static int print_json(const struct reply *reply, struct error *err)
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
static int save_files(int folder_fd, const struct reply *reply, struct error *err)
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

static int report(struct run *run, const struct reply *reply)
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

    if (build_request(run, &err) < 0)
        return command_fail(err.number == EILSEQ || err.number == EFBIG ? EXIT_OTHER : EXIT_USAGE, "%s",
                            err.message);
    if (run->options->output && open_output(run, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.message);
    if (!run->options->as_json)
        json_object_set_new(run->request, "stream", json_true());
    if (!run->options->as_json && !run->options->output)
        json_object_set_new(run->request, "collect", json_false());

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
    json_decref(run.request);
    for (size_t i = 0; i < run.frame_count; i++)
        free((char *)run.frames[i].data);
    free(run.frames);
    display_release(&run.display);
    fd_close(&run.output_fd);
    fd_close(&run.signals);
    return exit_code;
}
