#include "clients/c/display.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/io.h"
#include "common/log.h"
#include "common/text.h"

#define CONTROL_SEQUENCE "\x1b["
#define note(...) command_fail(0, __VA_ARGS__)

enum {
    PROGRAMS_SHOWN = 10,
    ARGUMENTS_SHOWN_BYTES = 200
};

static const char *const stream_names[] = {"stdout", "stderr"};

static size_t harmless_control_length(struct bytes text)
{
    size_t length = strlen(CONTROL_SEQUENCE);

    if (text.data[0] == '\r')
        return 1;
    if (text.length < length || memcmp(text.data, CONTROL_SEQUENCE, length) != 0)
        return 0;
    while (length < text.length && text.data[length] >= '0' && text.data[length] <= ';')
        length++;
    return length < text.length && text.data[length] == 'm' ? length + 1 : 0;
}

/* Spells out every control sequence but colours and carriage returns. */
static void append_for_terminal(struct buffer *out, struct bytes text)
{
    size_t start = 0;

    for (size_t at = 0; at < text.length;) {
        size_t length = harmless_control_length((struct bytes){text.data + at, text.length - at});

        if (length == 0) {
            at++;
            continue;
        }
        text_append_printable(out, (struct bytes){text.data + start, at - start}, true);
        buffer_append(out, text.data + at, length);
        start = at += length;
    }
    text_append_printable(out, (struct bytes){text.data + start, text.length - start}, true);
}

/* A terminal obeys what it is sent, so a job could otherwise set the clipboard or type into the shell. */
int display_write(int fd, struct bytes text, struct error *err)
{
    AUTO_BUFFER struct buffer safe = {0};

    if (!isatty(fd))
        return io_write_all(fd, text, err);
    append_for_terminal(&safe, text);
    if (memchr(buffer_bytes(&safe).data, CONTROL_SEQUENCE[0], safe.length))
        buffer_append_string(&safe, CONTROL_SEQUENCE "m"); /* no colour outlasts the job's text */
    return io_write_all(fd, buffer_bytes(&safe), err);
}

static int show(struct display *display, size_t stream, struct bytes text, struct error *err)
{
    buffer_append(&display->shown[stream], text.data, text.length);
    if (display_write(STDOUT_FILENO + (int)stream, text, err) < 0)
        return error_prefix(err, "%s", stream_names[stream]);
    return 0;
}

int display_output(struct display *display, const json_t *event, struct error *err)
{
    return show(display, strcmp(json_get_string(event, "stream"), "stderr") == 0,
                json_get_bytes(event, "text"), err);
}

static int show_rest(struct display *display, size_t stream, const struct result *result, struct error *err)
{
    struct bytes whole = stream == 0 ? result->stdout : result->stderr;
    struct bytes shown = buffer_bytes(&display->shown[stream]);

    if (whole.length <= shown.length)
        return 0;
    if (memcmp(whole.data, shown.data, shown.length) == 0)
        return show(display, stream, (struct bytes){whole.data + shown.length, whole.length - shown.length},
                    err);
    return error_set(err, "part of %s was lost on the way; `lockgate audit show %s` has all of it",
                     stream_names[stream], result->id ? result->id : "");
}

/* From the JSON, as are the denials: a newer service may have actions and kinds that no enum here holds. */
static void note_findings(const struct display *display, const json_t *findings)
{
    JSON_FOR_EACH (finding, findings) {
        const char *file = json_get_string(finding, "file");
        const char *hint = json_get_string(finding, "hint");

        note("%s:%.0f:%.0f: %s: %s [%s]%s%s", *file ? file : display->program,
             json_get_number(finding, "line"), json_get_number(finding, "column"),
             json_get_string(finding, "action"), json_get_string(finding, "message"),
             json_get_string(finding, "rule"), *hint ? "\n    " : "", hint);
    }
}

static void note_denials(const json_t *denials)
{
    JSON_FOR_EACH (denial, denials)
        note("the sandbox denied %s %s (%.0f times)%s%s", json_get_string(denial, "kind"),
             json_get_string(denial, "name"), json_get_number(denial, "count"),
             json_object_get(denial, "message") ? ": " : "", json_get_string(denial, "message"));
}

static void note_program(const struct program *program)
{
    AUTO_BUFFER struct buffer words = {.cap = ARGUMENTS_SHOWN_BYTES};
    AUTO_BUFFER struct buffer shown = {0};

    FOR_EACH (word, program->argv)
        buffer_printf(&words, !**word || strchr(*word, ' ') ? " '%s'" : " %s", *word);
    words.length -= text_incomplete_tail(buffer_bytes(&words));
    text_append_printable(&shown, buffer_bytes(&words), false);
    buffer_append_string(&shown, words.overflowed ? " ..." : "");
    if (program->count > 1)
        buffer_printf(&shown, " (%" PRId64 " times)", program->count);
    note("started%s", buffer_bytes(&shown).data);
}

static void note_programs(const struct result *result)
{
    size_t shown = MIN(result->programs.count, PROGRAMS_SHOWN);

    for (size_t i = 0; i < shown; i++)
        note_program(&result->programs.items[i]);
    if (shown < result->programs.count || result->truncated.programs > 0)
        note("and more programs (see `lockgate audit show %s`)", result->id ? result->id : "");
}

static void note_losses(const struct reply *reply)
{
    JSON_FOR_EACH_MEMBER (stream, value, json_object_get(reply->header, "truncated"))
        if (strcmp(stream, "programs") != 0 && strcmp(stream, "entries") != 0) /* counts, and not output */
            note("%s was cut at the output limit; it was %.0f bytes", stream, json_number_value(value));
    if (reply->result.session.restarted && reply->result.status == STATUS_OK) /* else the error says so */
        note("the interpreter was restarted: its variables are gone, and the files are kept");
    FOR_EACH (file, reply->result.omitted_files)
        note("%s was not returned: %s", file->name.data, file->reason.data);
    FOR_EACH (protection, reply->result.sandbox.missing)
        note("warning: the job ran without %s (see `lockgate doctor`)", *protection);
}

static void explain(const struct display *display, const struct reply *reply)
{
    const char *status = json_get_string(reply->header, "status");
    const char *name = reply->result.error.name.data;
    const char *value = reply->result.error.value.data;
    struct bytes traceback = reply->result.error.traceback;
    struct bytes printed = buffer_bytes(&display->shown[1]);
    bool is_programs = reply->result.status == STATUS_ERROR;

    /* As under `python`, an exit with a code is silent, and an exception is its traceback. */
    if (strcmp(name, "SystemExit") == 0 || strcmp(name, "RuleViolation") == 0)
        return;
    if (traceback.length > 0 && !memmem(printed.data, printed.length, traceback.data, traceback.length)) {
        display_write(STDERR_FILENO, traceback, IGNORE_ERROR);
        if (traceback.data[traceback.length - 1] != '\n')
            display_write(STDERR_FILENO, bytes_of("\n"), IGNORE_ERROR);
    }
    if (strcmp(name, "SyntaxError") == 0 && !is_programs)
        note("%s: %s: %s", status, name, value);
    else if (!is_programs || traceback.length == 0)
        note("%s: %s", is_programs ? name : status, value);
}

int display_result(struct display *display, const struct reply *reply, struct error *err)
{
    bool failed = reply->result.status != STATUS_OK;

    if (show_rest(display, 0, &reply->result, err) < 0 || show_rest(display, 1, &reply->result, err) < 0)
        return -1;
    if (failed)
        explain(display, reply);
    /* In a pipeline, the stderr of a program that worked is the program's own. */
    if (failed || isatty(STDERR_FILENO)) {
        note_findings(display, json_object_get(reply->header, "findings"));
        note_denials(json_object_get(reply->header, "denials"));
        note_programs(&reply->result);
    }
    note_losses(reply);
    return 0;
}

void display_release(struct display *display)
{
    buffer_release(&display->shown[0]);
    buffer_release(&display->shown[1]);
}
