#include <microhttpd.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "broker/http/answers.h"
#include "broker/http/sandbox_fusion.h"
#include "common/clock.h"
#include "common/json_scan.h"
#include "common/table.h"
#include "protocol/result.h"

#define NO_COMPILER "\"compile_result\":null,\"executor_pod_name\":null"

enum {
    SHELL_SYNTAX_EXIT_CODE = 2
};

/* A result. Its output stays JSON text, which is passed on as it is. */
struct report {
    enum status status;
    bool is_shell;
    struct bytes stdout;
    struct bytes stderr;
    json_t *fields; /* the members that are small */
    const json_t *error;
};

static void report_release(struct report *report)
{
    json_release(&report->fields);
}

static struct bytes string_or_empty(struct bytes value)
{
    return value.length > 0 && *value.data == '"' ? value : bytes_of("\"\"");
}

/* One that cannot be read counts as `lost`. */
static struct report read_report(struct bytes text, bool is_shell)
{
    static const char *const small[] = {"status",        "exit_code",   "error", "limit",
                                        "findings",      "truncated",   "usage", "files",
                                        "omitted_files", "retry_after", NULL};
    struct report report = {.fields = json_object(), .is_shell = is_shell};
    struct json_members members;

    if (json_scan_object(text, &members, IGNORE_ERROR) < 0)
        members.count = 0;
    report.stdout = string_or_empty(json_members_get(&members, "stdout"));
    report.stderr = string_or_empty(json_members_get(&members, "stderr"));
    for (const char *const *name = small; *name; name++)
        json_object_set_new(report.fields, *name,
                            json_parse(json_members_get(&members, *name), IGNORE_ERROR));

    int status = names_find(status_names, json_get_bytes(report.fields, "status"));
    report.status = status < 0 ? STATUS_LOST : (enum status)status;
    report.error = json_object_get(report.fields, "error");
    return report;
}

static bool has_limit(const struct report *report, enum limit limit)
{
    return report->status == STATUS_LIMIT &&
           strcmp(json_get_string(report->fields, "limit"), limit_names[limit]) == 0;
}

static bool has_error(const struct report *report, const char *name)
{
    return strcmp(json_get_string(report->error, "name"), name) == 0;
}

static bool reason_begins(const struct report *report, const char *start)
{
    return strncmp(json_get_string(report->error, "value"), start, strlen(start)) == 0;
}

static void append_text(struct buffer *out, struct bytes text)
{
    AUTO_JSON json_t *string = json_text(text);

    json_append(out, string);
}

/* Requests that did not run */

static void write_fault(const struct sandbox_fusion_call *state, const struct report *report,
                        struct answer *out)
{
    AUTO_JSON json_t *body = json_pack("{s[{ss s[ss*] so}]}", "detail", "type", state->fault_type, "loc",
                                       state->fault_is_in_query ? "query" : "body", state->fault_field, "msg",
                                       json_text(json_get_bytes(report->error, "value")));

    out->status = MHD_HTTP_UNPROCESSABLE_CONTENT;
    json_append(&out->body, body);
}

static void write_sandbox_error(const struct report *report, struct answer *out)
{
    buffer_append_string(&out->body,
                         "{\"status\":\"SandboxError\",\"run_result\":null,\"files\":{}," NO_COMPILER
                         ",\"message\":");
    append_text(&out->body, json_get_bytes(report->error, "value"));
    buffer_append_string(&out->body, "}");
}

/* Whether the result says nothing about the code, and another try may. */
static bool is_fault_of_service(const struct report *report)
{
    if (report->status == STATUS_REJECTED)
        return reason_begins(report, GATE_STOPPED) || reason_begins(report, GATE_READ_OTHER_TEXT);
    return report->status == STATUS_THROTTLED || report->status == STATUS_UNAVAILABLE ||
           report->status == STATUS_LOST || report->status == STATUS_CANCELLED ||
           (has_limit(report, LIMIT_MEMORY) && reason_begins(report, HOST_OUT_OF_MEMORY));
}

/* The run */

static bool is_out_of_time(const struct report *report)
{
    return report->status == STATUS_TIMEOUT || has_limit(report, LIMIT_CPU);
}

/* As Python's subprocess gives it: negative for a signal. */
static int64_t return_code(const struct report *report)
{
    int64_t code = json_get_integer(report->fields, "exit_code");

    if (report->status == STATUS_OK)
        return 0;
    if (report->is_shell && has_error(report, "SyntaxError"))
        return SHELL_SYNTAX_EXIT_CODE;
    if (report->status == STATUS_KILLED)
        return -SIGKILL;
    if (code > SIGNAL_EXIT_BASE &&
        (has_error(report, "KeyboardInterrupt") || reason_begins(report, ENDED_BY_SIGNAL)))
        return SIGNAL_EXIT_BASE - code;
    return code != 0 ? code : EXIT_FAILURE;
}

static const char *syntax_error_class(const char *message)
{
    if (strstr(message, "tabs and spaces"))
        return "TabError";
    return strstr(message, "indent") ? "IndentationError" : "SyntaxError";
}

/* In the interpreter's form, which graders look for. False if the gate has found no syntax error. */
static bool describe_syntax_error(const struct report *report, struct buffer *out)
{
    JSON_FOR_EACH (finding, json_object_get(report->fields, "findings")) {
        const char *message = json_get_string(finding, "message");
        const char *file = json_get_string(finding, "file");
        long long line = json_get_integer(finding, "line");

        if (strcmp(json_get_string(finding, "rule"), "syntax-error") != 0)
            continue;
        if (report->is_shell)
            buffer_printf(out, "bash: line %lld: syntax error: %s\n", line, message);
        else
            buffer_printf(out, "  File \"%s\", line %lld\n%s: %s\n", *file ? file : "<code>", line,
                          syntax_error_class(message), message);
        return true;
    }
    return false;
}

/* What stderr lacks to explain a failure. A script that ran has printed its own traceback. */
static void describe_failure(const struct report *report, struct buffer *out)
{
    const char *name =
        has_limit(report, LIMIT_MEMORY) ? "MemoryError" : json_get_string(report->error, "name");
    const char *traceback = json_get_string(report->error, "traceback");
    bool was_silent = bytes_equal(report->stderr, bytes_of("\"\""));

    if (report->status == STATUS_OK || is_out_of_time(report) || describe_syntax_error(report, out))
        return;
    if (*traceback && (report->status == STATUS_ERROR || report->status == STATUS_REJECTED))
        buffer_append_string(out, traceback); /* it did not compile */
    else if (report->status != STATUS_ERROR || (was_silent && !has_error(report, "SystemExit")))
        buffer_printf(out, "%s: %s\n", name, json_get_string(report->error, "value"));
}

static void append_stderr(const struct report *report, struct buffer *out)
{
    AUTO_BUFFER struct buffer addition = {0};
    AUTO_BUFFER struct buffer string = {0};
    struct bytes open = {report->stderr.data, report->stderr.length - strlen("\"")};
    bool ends_line = open.length < strlen("\"\\n") ? open.length == strlen("\"")
                                                   : memcmp(open.data + open.length - 2, "\\n", 2) == 0;

    describe_failure(report, &addition);
    append_text(&string, buffer_bytes(&addition));
    buffer_append(out, open.data, open.length);
    if (addition.length > 0 && !ends_line)
        buffer_append_string(out, "\\n");
    buffer_append(out, string.data + strlen("\""), string.length - strlen("\""));
}

static void append_run(const struct report *report, struct buffer *out)
{
    double wall_ms = json_get_number(json_object_get(report->fields, "usage"), "wall_ms");

    if (is_out_of_time(report))
        buffer_append_string(out, "{\"status\":\"TimeLimitExceeded\",\"return_code\":null");
    else
        buffer_printf(out, "{\"status\":\"Finished\",\"return_code\":%lld", (long long)return_code(report));
    buffer_printf(out, ",\"execution_time\":%.6f,\"stdout\":", wall_ms * US_PER_MS / US_PER_SECOND);
    buffer_append(out, report->stdout.data, report->stdout.length);
    buffer_append_string(out, ",\"stderr\":");
    append_stderr(report, out);
    buffer_append_string(out, "}");
}

/* A missing file is left out. One file may be asked for under many names, so their sizes are added up. */
static void append_files(const struct sandbox_fusion_call *state, const struct report *report,
                         const struct message *message, struct buffer *out, struct buffer *notes)
{
    CLEANUP(table_clear) struct table contents = {0};
    size_t room = state->files_size;
    const char *comma = "";

    JSON_FOR_EACH (file, json_object_get(report->fields, "files"))
        if (file_index + 1 < message->part_count)
            table_put(&contents, json_get_bytes(file, "name"), &message->parts[file_index + 1]);
    buffer_append_string(out, "{");
    FOR_EACH (wanted, state->wanted) {
        const struct bytes *content = wanted->path ? table_get(&contents, bytes_of(wanted->path)) : NULL;

        if (!wanted->path) {
            buffer_printf(notes, " %s was not fetched: its path is outside the working folder, or too long.",
                          wanted->name.data);
        } else if (content && content->length > room) {
            buffer_printf(notes, " %s was not fetched: the files are over files_mib.", wanted->name.data);
        } else if (content) {
            room -= content->length;
            buffer_printf(out, "%s%s:\"", comma, wanted->name.data);
            answer_append_base64(out, *content);
            buffer_append_string(out, "\"");
            comma = ",";
        }
    }
    buffer_append_string(out, "}");
}

/* Where the profile's limits made the answer differ from SandboxFusion's. Each note starts with a space. */
static void add_notes(const struct sandbox_fusion_call *state, const struct report *report,
                      struct buffer *notes)
{
    JSON_FOR_EACH (file, json_object_get(report->fields, "omitted_files"))
        buffer_printf(notes, " \"%s\" was not fetched: %s.", json_get_string(file, "name"),
                      json_get_string(file, "reason"));
    for (const char *const *stream = WORDS("stdout", "stderr"); *stream; stream++)
        if (json_get_integer(json_object_get(report->fields, "truncated"), *stream) > 0)
            buffer_printf(notes, " %s was cut to the profile's output_kib.", *stream);
    if (report->status == STATUS_TIMEOUT && state->timeout_was_lowered)
        buffer_append_string(notes, " run_timeout was lowered to the profile's max_timeout.");
    if (has_limit(report, LIMIT_CPU))
        buffer_append_string(notes, " The code used up the profile's cpu_seconds.");
}

static void write_run(const struct sandbox_fusion_call *state, const struct report *report,
                      const struct message *message, struct buffer *out)
{
    AUTO_BUFFER struct buffer notes = {0};

    buffer_printf(out,
                  "{\"status\":\"%s\",\"run_result\":", report->status == STATUS_OK ? "Success" : "Failed");
    append_run(report, out);
    buffer_append_string(out, ",\"files\":");
    append_files(state, report, message, out, &notes);
    add_notes(state, report, &notes);
    buffer_append_string(out, "," NO_COMPILER ",\"message\":");
    append_text(out, bytes_of(notes.length > 0 ? notes.data + strlen(" ") : ""));
    buffer_append_string(out, "}");
}

void sandbox_fusion_write(const struct call *call, const struct wire_reply *reply, struct answer *out)
{
    /* A request can be refused before it has been read. */
    static const struct sandbox_fusion_call unread;
    const struct sandbox_fusion_call *state = call->state ? call->state : &unread;
    CLEANUP(report_release) struct report report = read_report(reply->message->parts[0], state->is_shell);

    *out = (struct answer){.status = MHD_HTTP_OK, .content_type = JSON_TYPE};
    if (state->fault_type) {
        write_fault(state, &report, out);
    } else if (is_fault_of_service(&report)) {
        /* verl tries again after this status alone. After 429 or 503 it scores the test as not passed. */
        out->status = MHD_HTTP_GATEWAY_TIMEOUT;
        out->retry_after = MAX(json_get_number(report.fields, "retry_after"), DEFAULT_RETRY_SECONDS);
        write_sandbox_error(&report, out);
    } else if (report.status == STATUS_INVALID) {
        write_sandbox_error(&report, out);
    } else {
        write_run(state, &report, reply->message, &out->body);
    }
    buffer_append_string(&out->body, "\n");
}

void sandbox_fusion_ping(const struct call *call, const struct wire_reply *reply, struct answer *out)
{
    (void)call;
    (void)reply;
    *out = (struct answer){.status = MHD_HTTP_OK, .content_type = JSON_TYPE};
    buffer_append_string(&out->body, "\"pong\"");
}
