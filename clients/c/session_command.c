#include "clients/c/session_command.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "clients/c/call.h"
#include "clients/c/typed_request.h"
#include "common/clock.h"
#include "common/io.h"
#include "common/log.h"
#include "common/text.h"

/* Every profile that takes files at all takes this much in one request. */
#define PIECE_SIZE (1 * MIB)
#define MAX_RETRY_SECONDS 10.0
/* The sandbox says whether more follows, and a hostile one would say so for ever. */
#define MAX_PAGES 100
#define SPARE_ARCHIVE_SIZE (64 * MIB)

/* For one request of several, which a rate limit should only slow. Each gets an id of its own. */
static struct reply *await_piece(struct call *call, json_t *request, const struct bytes *frame)
{
    for (double waited_seconds = 0;;) {
        json_object_del(request, "id");

        struct reply *reply = call_await(call, request, frame, frame ? 1 : 0);
        if (!reply || reply->result.retry_after <= 0)
            return reply;
        waited_seconds += reply->result.retry_after;
        if (waited_seconds > MAX_RETRY_SECONDS)
            return reply;
        poll(NULL, 0, (int)(reply->result.retry_after * MS_PER_SECOND) + 1);
        reply_release(&reply);
    }
}

static void set_file(json_t *request, const char *name, struct bytes content)
{
    json_object_set_new(request, "files",
                        json_pack("[{ss sI}]", "name", name, "size", (json_int_t)content.length));
}

static int write_file(struct call *call, json_t *request)
{
    AUTO_BUFFER struct buffer content = {.cap = MAX_FILES_SIZE};
    struct error err;

    if (buffer_read_fd(&content, STDIN_FILENO, &err) < 0)
        return command_fail(EXIT_OTHER, "stdin: %s", err.message);

    struct bytes frame = buffer_bytes(&content);
    set_file(request, json_get_string(request, "path"), frame);
    json_object_del(request, "path");

    AUTO_REPLY struct reply *reply = call_await(call, request, &frame, 1);
    return reply ? call_report(call, reply) : call_failure_code(call);
}

/* Returns how much it read, which is less than PIECE_SIZE only at the end; or -1. */
static ssize_t read_piece(char *piece)
{
    size_t length = 0;

    while (length < PIECE_SIZE) {
        ssize_t count = TEMP_FAILURE_RETRY(read(STDIN_FILENO, piece + length, PIECE_SIZE - length));

        if (count < 0)
            return -1;
        if (count == 0)
            break;
        length += (size_t)count;
    }
    return (ssize_t)length;
}

static int import_archive(struct call *call, json_t *request)
{
    AUTO_FREE char *piece = xmalloc(PIECE_SIZE);

    for (json_int_t offset = 0;; offset += PIECE_SIZE) {
        ssize_t length = read_piece(piece);

        if (length < 0)
            return command_fail(EXIT_OTHER, "stdin: %s", strerror(errno));

        struct bytes frame = {piece, (size_t)length};
        bool more = frame.length == PIECE_SIZE;
        set_file(request, "archive.tar", frame);
        json_object_set_new(request, "offset", json_integer(offset));
        json_object_set_new(request, "more", json_boolean(more));

        AUTO_REPLY struct reply *reply = await_piece(call, request, &frame);
        if (!reply)
            return call_failure_code(call);
        if (!more || reply->result.status != STATUS_OK)
            return call_report(call, reply);
    }
}

static void append_entry(struct buffer *out, const struct folder_entry *entry)
{
    AUTO_FREE char *line =
        xasprintf("%-5s %04" PRIo64 " %10" PRId64 "  %s%s%s", entry->type, (uint64_t)entry->mode, entry->size,
                  entry->name, entry->target ? " -> " : "", entry->target ? entry->target : "");

    text_append_printable(out, bytes_of(line), false);
    buffer_append_string(out, "\n");
}

static void append_process(struct buffer *out, const struct started_process *process)
{
    buffer_printf(out, "%" PRId64 "  ", process->id);
    if (process->state == PROCESS_RUNNING)
        buffer_append_string(out, "running  ");
    else
        buffer_printf(out, "exited %" PRId64 "  ", process->exit_code.value);
    text_append_printable(out, process->code, false);
    buffer_append_string(out, "\n");
}

/* What the operation was asked for, other than a program's output. */
static int print_answer(enum operation op, const struct reply *reply, struct error *err)
{
    const struct result *result = &reply->result;
    AUTO_BUFFER struct buffer out = {0};

    if (reply->frames.count > 0)
        return display_write(STDOUT_FILENO, reply->frames.items[0], err);
    if (op == OP_OPEN && result->session.id)
        buffer_printf(&out, "%s\n", result->session.id);
    if (op == OP_START)
        buffer_printf(&out, "%" PRId64 "\n", result->process.id);
    FOR_EACH (entry, result->entries)
        append_entry(&out, entry);
    FOR_EACH (process, result->processes)
        append_process(&out, process);
    return display_write(STDOUT_FILENO, buffer_bytes(&out), err);
}

static int report(struct call *call, enum operation op, const struct reply *reply)
{
    if (reply->result.status == STATUS_OK && !call->as_json && !call->cannot_write &&
        print_answer(op, reply, &call->write_error) < 0) {
        error_prefix(&call->write_error, "stdout");
        call->cannot_write = true;
    }
    return call_report(call, reply);
}

static int list_all(struct call *call, json_t *request)
{
    for (int page = 0; page < MAX_PAGES; page++) {
        AUTO_REPLY struct reply *reply = await_piece(call, request, NULL);

        if (!reply)
            return call_failure_code(call);

        int exit_code = report(call, OP_LIST, reply);
        if (exit_code != EXIT_SUCCESS || call->cannot_write || !reply->result.next)
            return exit_code;
        json_object_set_new(request, "after", json_string(reply->result.next));
    }
    return command_fail(EXIT_KILLED, "the listing has more than %d pages; --after goes on from its last name",
                        MAX_PAGES);
}

/* The most that any of the tenant's profiles could import. */
static size_t largest_archive(const struct reply *status)
{
    json_t *profiles = json_object_get(json_object_get(status->header, "service"), "profiles");
    int64_t disk_mib = 0;

    JSON_FOR_EACH_MEMBER (name, profile, profiles)
        disk_mib = MAX(disk_mib, json_get_integer(json_object_get(profile, "limits"), "disk_mib"));
    return 2 * (size_t)disk_mib * MIB + SPARE_ARCHIVE_SIZE;
}

static int export_archive(struct call *call, json_t *request)
{
    AUTO_JSON json_t *question =
        json_pack("{ss sO*}", "op", "status", "user", json_object_get(request, "user"));
    AUTO_REPLY struct reply *status = await_piece(call, question, NULL);

    if (!status || status->result.status != STATUS_OK)
        return status ? call_report(call, status) : call_failure_code(call);

    size_t max_size = largest_archive(status);
    for (size_t offset = 0;;) {
        AUTO_REPLY struct reply *reply = await_piece(call, request, NULL);

        if (!reply)
            return call_failure_code(call);
        offset += reply->frames.count > 0 ? reply->frames.items[0].length : 0;
        if (offset > max_size)
            return command_fail(EXIT_KILLED,
                                "the archive is over %zu MiB, more than any profile could import",
                                max_size / MIB);

        int exit_code = report(call, OP_EXPORT, reply);
        if (exit_code != EXIT_SUCCESS || call->cannot_write || !reply->result.more)
            return exit_code;
        json_object_set_new(request, "offset", json_integer((json_int_t)offset));
    }
}

/* A wait's exit code tells how the process stands, as that of a block would. */
static int report_process(const struct call *call, const struct started_process *process)
{
    int exit_code = process->state == PROCESS_RUNNING ? EXIT_TIMEOUT
                    : process->exit_code.value != 0   ? EXIT_FAILURE
                                                      : EXIT_SUCCESS;

    if (call->as_json || exit_code == EXIT_SUCCESS)
        return exit_code;
    if (process->state == PROCESS_RUNNING)
        return command_fail(exit_code, "process %" PRId64 " is still running", process->id);
    return command_fail(exit_code, "process %" PRId64 " exited with code %" PRId64, process->id,
                        process->exit_code.value);
}

static int ask_once(struct call *call, enum operation op, json_t *request)
{
    if ((op == OP_RUN || op == OP_WAIT) && !call->as_json)
        json_object_set_new(request, "stream", json_true());
    if (op == OP_RUN)
        json_object_set_new(request, "collect", json_false());
    call_catch_signals(call);

    AUTO_REPLY struct reply *reply = call_await(call, request, NULL, 0);
    if (!reply)
        return call_failure_code(call);

    int exit_code = report(call, op, reply);
    if (op == OP_RUN && !json_object_get(request, "stdin"))
        request_note_unused_input(request);
    return op == OP_WAIT && exit_code == EXIT_SUCCESS ? report_process(call, &reply->result.process)
                                                      : exit_code;
}

int session_command_run(const struct client_options *options, enum operation op, json_t *request,
                        bool as_json)
{
    AUTO_CALL struct call call = {.signals = -1, .as_json = as_json, .display.program = "<string>"};

    if (op == OP_EXPORT && isatty(STDOUT_FILENO))
        return command_fail(EXIT_USAGE, "the archive goes to stdout: redirect it, as with > saved.tar");
    if (op == OP_IMPORT && isatty(STDIN_FILENO))
        return command_fail(EXIT_USAGE, "the archive comes from stdin: redirect it, as with < saved.tar");

    int exit_code = call_open(&call, options);
    if (exit_code != EXIT_SUCCESS)
        return exit_code;
    if (op == OP_WRITE)
        return write_file(&call, request);
    if (op == OP_IMPORT)
        return import_archive(&call, request);
    if (op == OP_EXPORT)
        return export_archive(&call, request);
    if (op == OP_LIST && !json_object_get(request, "limit"))
        return list_all(&call, request);
    return ask_once(&call, op, request);
}
