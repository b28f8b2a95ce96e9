#include "broker/http/answers.h"

#include <microhttpd.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/json_scan.h"
#include "protocol/result.h"

enum {
    BASE64_STEP = 3 * KIB
};

static bool is_word(struct bytes value, const char *word)
{
    return value.length > 1 && *value.data == '"' && json_scan_equals(value, word);
}

struct bytes answer_find_member(struct bytes object, const char *name)
{
    for (struct json_member member = {0}; json_scan_next(object, &member);)
        if (is_word(member.name, name))
            return member.value;
    return bytes_of("");
}

static bool has_status(const struct wire_reply *reply, enum status status)
{
    return is_word(answer_find_member(reply->message->parts[0], "status"), status_names[status]);
}

void answer_append_base64(struct buffer *out, struct bytes content)
{
    char encoded[sodium_base64_ENCODED_LEN(BASE64_STEP, sodium_base64_VARIANT_ORIGINAL)];

    for (size_t at = 0; at < content.length; at += BASE64_STEP)
        buffer_append_string(
            out, sodium_bin2base64(encoded, sizeof(encoded), (const unsigned char *)content.data + at,
                                   MIN(BASE64_STEP, content.length - at), sodium_base64_VARIANT_ORIGINAL));
}

static void append_result(struct buffer *out, const struct message *message)
{
    struct bytes text = message->parts[0];
    struct bytes files = message->part_count > 1 ? answer_find_member(text, "files") : bytes_of("");
    const char *copied_to = text.data;
    struct json_member entry = {0};

    for (size_t i = 1; i < message->part_count && json_scan_next(files, &entry) && entry.value.length > 0;
         i++) {
        const char *closing_brace = entry.value.data + entry.value.length - 1;

        buffer_append(out, copied_to, (size_t)(closing_brace - copied_to));
        buffer_append_string(out, ",\"content\":\"");
        answer_append_base64(out, message->parts[i]);
        buffer_append_string(out, "\"");
        copied_to = closing_brace;
    }
    buffer_append(out, copied_to, (size_t)(text.data + text.length - copied_to));
    buffer_append_string(out, "\n");
}

void answer_as_on_the_wire(const struct call *call, const struct wire_reply *reply, struct answer *out)
{
    static const struct {
        enum status status;
        unsigned code;
    } refusals[] = {
        {STATUS_INVALID, MHD_HTTP_BAD_REQUEST},
        {STATUS_THROTTLED, MHD_HTTP_TOO_MANY_REQUESTS},
        {STATUS_UNAVAILABLE, MHD_HTTP_SERVICE_UNAVAILABLE},
    };

    (void)call;
    *out = (struct answer){.status = MHD_HTTP_OK, .content_type = JSON_TYPE};
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        if (has_status(reply, refusals[i].status))
            out->status = refusals[i].code;
    if (out->status != MHD_HTTP_OK && out->status != MHD_HTTP_BAD_REQUEST) {
        AUTO_FREE char *seconds = xmemdup(answer_find_member(reply->message->parts[0], "retry_after"));

        out->retry_after = MAX(strtod(seconds, NULL), DEFAULT_RETRY_SECONDS);
    }
    append_result(&out->body, reply->message);
}

void answer_job(const struct call *call, const struct wire_reply *reply, struct answer *out)
{
    answer_as_on_the_wire(call, reply, out);
    if (out->status == MHD_HTTP_BAD_REQUEST && reply->not_found)
        out->status = MHD_HTTP_NOT_FOUND;
    else if (out->status == MHD_HTTP_BAD_REQUEST && reply->conflict)
        out->status = MHD_HTTP_CONFLICT;
}

void answer_next_result(const struct call *call, const struct wire_reply *reply, struct answer *out)
{
    struct bytes result = reply->message->parts[0];

    if (answer_find_member(result, "end").length > 0) {
        *out = (struct answer){.status = MHD_HTTP_NO_CONTENT};
        return;
    }
    answer_job(call, reply, out);
    /* A pushed job may have been refused, but this request has not. */
    if (answer_find_member(result, "cursor").length > 0) {
        out->status = MHD_HTTP_OK;
        out->retry_after = 0;
    }
}

void answer_operation(const struct call *call, const struct wire_reply *reply, struct answer *out)
{
    answer_job(call, reply, out);
    if (out->status != MHD_HTTP_OK || has_status(reply, STATUS_OK))
        return;

    struct bytes error = answer_find_member(answer_find_member(reply->message->parts[0], "error"), "name");
    if (is_word(error, "FileNotFoundError") || is_word(error, "ProcessLookupError"))
        out->status = MHD_HTTP_NOT_FOUND;
    else if (is_word(error, "PermissionError") || has_status(reply, STATUS_REJECTED))
        out->status = MHD_HTTP_FORBIDDEN;
    else
        out->status = MHD_HTTP_CONFLICT;
}

void answer_file(const struct call *call, const struct wire_reply *reply, struct answer *out)
{
    if (reply->message->part_count != 2 || !has_status(reply, STATUS_OK)) {
        answer_operation(call, reply, out);
        /* A sandbox can say `ok` and send no file, and the JSON must not pass for that. */
        out->status = out->status == MHD_HTTP_OK ? MHD_HTTP_CONFLICT : out->status;
        return;
    }
    *out = (struct answer){.status = MHD_HTTP_OK, .content_type = "application/octet-stream"};
    buffer_append(&out->body, reply->message->parts[1].data, reply->message->parts[1].length);
}

/*
 * In JSON the first two can only be spacing, as in `meta` or a tool's arguments, and they would end an event.
 * The others can only be in a string, and many clients take them for the end of a line too.
 */
static const struct {
    const char *raw;
    const char *written;
} line_breaks[] = {
    {"\n", ""}, {"\r", ""}, {"\xc2\x85", "\\u0085"}, {"\xe2\x80\xa8", "\\u2028"}, {"\xe2\x80\xa9", "\\u2029"},
};

static void append_as_one_line(struct buffer *out, struct bytes text)
{
    size_t copied = 0;

    for (size_t at = 0; at < text.length; at++) {
        for (size_t i = 0; i < COUNT_OF(line_breaks); i++) {
            const char *raw = line_breaks[i].raw;

            if (text.data[at] != *raw || strlen(raw) > text.length - at ||
                memcmp(text.data + at, raw, strlen(raw)) != 0)
                continue;
            buffer_append(out, text.data + copied, at - copied);
            buffer_append_string(out, line_breaks[i].written);
            copied = at + strlen(raw);
        }
    }
    buffer_append(out, text.data + copied, text.length - copied);
}

void answer_append_event(struct buffer *out, struct bytes message)
{
    struct bytes type = answer_find_member(message, "type");
    const char *name = is_word(type, "output")      ? "output"
                       : is_word(type, "tool_call") ? "tool_call"
                                                    : "result";

    buffer_printf(out, "event: %s\ndata: ", name);
    append_as_one_line(out, message);
    buffer_append_string(out, "\n\n");
}
