#include "audit/query/job_json.h"

#include <stdio.h>
#include <utf8proc.h>

#include "audit/query/moment.h"
#include "common/text.h"

enum {
    ASCII_DELETE = 0x7f
};

static json_t *text_or_null(const char *text)
{
    return text[0] ? json_text(bytes_of(text)) : json_null();
}

static json_t *member_or(const json_t *object, const char *key, json_t *fallback)
{
    json_t *member = json_object_get(object, key);

    if (!member || json_is_null(member))
        return fallback;
    json_decref(fallback);
    return json_incref(member);
}

static json_t *describe(const struct job *job, const json_t *admitted)
{
    AUTO_JSON json_t *ended = record_details(&job->finish);
    const struct {
        const char *name;
        json_t *value;
    } fields[] = {
        {"id", json_text(bytes_of(job->admit.id))},
        {"status", json_text(bytes_of(job_status(job)))},
        {"number", json_integer(job->admit.position)},
        {"time", json_string(moment_exact(job->admit.time_us).text)},
        {"finished", text_or_null(job->finish.position ? moment_exact(job->finish.time_us).text : "")},
        {"tenant", json_text(bytes_of(job->admit.tenant))},
        {"user", text_or_null(job->admit.user)},
        {"session", text_or_null(json_get_string(admitted, "session"))},
        {"op", text_or_null(json_get_string(admitted, "op"))},
        {"profile", text_or_null(json_get_string(admitted, "profile"))},
        {"pushed", json_boolean(job->admit.pushed)},
        {"writer", json_text(bytes_of(job->admit.writer))},
        {"request", member_or(admitted, "request", json_object())},
        {"verdict", json_text(bytes_of(job->admit.label))},
        {"rules_digest", text_or_null(json_get_string(admitted, "rules_digest"))},
        {"findings", member_or(admitted, "findings", json_array())},
        {"denials", member_or(ended, "denials", json_array())},
        {"usage", member_or(ended, "usage", json_null())},
    };
    json_t *object = json_object();

    for (size_t i = 0; i < COUNT_OF(fields); i++)
        json_object_set_new(object, fields[i].name, fields[i].value);
    return object;
}

static json_t *describe_sources(const json_t *names, const struct body *request)
{
    json_t *sources = json_array();

    for (size_t i = 0; i < json_array_size(names); i++) {
        size_t part = FIRST_SOURCE_PART + i;

        json_array_append_new(
            sources, json_pack("{sO so}", "name", json_array_get(names, i), "code",
                               part < request->count ? json_text(request->parts[part]) : json_null()));
    }
    return sources;
}

/* Appends an object that is not empty, and leaves it open for more members. */
static void append_open(struct buffer *out, const json_t *object)
{
    AUTO_BUFFER struct buffer text = {0};

    json_append(&text, object);
    buffer_append(out, text.data, text.length - 1);
}

/* Copied, so that numbers keep every digit. What is not JSON to every reader becomes a string. */
static void append_stored(struct buffer *out, struct bytes text)
{
    AUTO_JSON json_t *parsed =
        json_loadb(text.data, text.length, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
    AUTO_JSON json_t *instead = parsed ? NULL : text.length > 0 ? json_text(text) : json_null();

    if (parsed)
        buffer_append(out, text.data, text.length);
    else
        json_append(out, instead);
}

json_t *job_json_result(const struct job_content *content)
{
    AUTO_BUFFER struct buffer text = {0};
    struct error ignored; /* damage is for `audit verify` to report */

    job_split_result(body_part(&content->result, 0), &text);
    return json_parse(buffer_bytes(&text), &ignored);
}

static void append_content(struct buffer *out, const struct job_content *content)
{
    AUTO_BUFFER struct buffer result = {0};
    struct bytes meta = job_split_result(body_part(&content->result, 0), &result);

    buffer_append_string(out, ",\"notes\":[");
    for (size_t i = 0; i < content->note_count; i++) {
        const struct note *note = &content->notes[i];
        AUTO_JSON json_t *about = json_pack("{so ss}", "kind", json_text(bytes_of(note->record.label)),
                                            "time", moment_exact(note->record.time_us).text);

        buffer_append_string(out, i > 0 ? "," : "");
        append_open(out, about);
        buffer_append_string(out, ",\"data\":");
        append_stored(out, body_part(&note->body, 0));
        buffer_append_string(out, "}");
    }
    buffer_append_string(out, "],\"meta\":");
    append_stored(out, content->request.count > META_PART ? content->request.parts[META_PART] : meta);
    buffer_append_string(out, ",\"result\":");
    append_stored(out, buffer_bytes(&result));
}

/* Escapes what a terminal would act on, or a reader would take for the end of the line. `text` is valid JSON.
 */
static void print_line(struct bytes text)
{
    AUTO_BUFFER struct buffer shown = {0};
    size_t printed = 0;

    for (size_t offset = 0, size; offset < text.length; offset += size) {
        int32_t code = (uint8_t)text.data[offset];

        size = 1;
        if (code >= ' ' && code < ASCII_DELETE)
            continue;

        utf8proc_ssize_t decoded = utf8proc_iterate((const uint8_t *)text.data + offset,
                                                    (utf8proc_ssize_t)(text.length - offset), &code);
        size = decoded > 0 ? (size_t)decoded : 1;
        buffer_clear(&shown);
        text_append_printable(&shown, (struct bytes){text.data + offset, size}, false);
        if (shown.data[0] != '\\')
            continue;
        fwrite(text.data + printed, 1, offset - printed, stdout);
        if (code >= ASCII_DELETE) /* the others are white space between values */
            printf("\\u%04x", (unsigned)code);
        printed = offset + size;
    }
    fwrite(text.data + printed, 1, text.length - printed, stdout);
    putchar('\n');
}

void job_json_print(const struct job *job, const struct job_content *content)
{
    AUTO_JSON json_t *admitted = record_details(&job->admit);
    AUTO_JSON json_t *object = describe(job, admitted);
    AUTO_BUFFER struct buffer line = {0};

    if (content) {
        const struct body *request = &content->request;

        json_object_set_new(object, "pruned", json_boolean(content->pruned));
        json_object_set_new(object, "code",
                            request->count > 0 ? json_text(request->parts[CODE_PART]) : json_null());
        json_object_set_new(object, "sources",
                            describe_sources(json_object_get(admitted, "sources"), request));
    }
    append_open(&line, object);
    if (content)
        append_content(&line, content);
    buffer_append_string(&line, "}");
    print_line(buffer_bytes(&line));
}
