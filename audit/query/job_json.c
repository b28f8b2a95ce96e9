#include "audit/query/job_json.h"

#include <stdio.h>
#include <utf8proc.h>

#include "audit/chain/stored_result.h"
#include "audit/query/timestamp.h"
#include "common/text.h"

enum {
    ASCII_DELETE = 0x7f
};

static json_t *text_of(const char *text)
{
    return json_text(bytes_of(text));
}

static json_t *text_or_null(const char *text)
{
    return text[0] ? text_of(text) : json_null();
}

/* Leaves the object open for more members. */
static void append_job(struct buffer *out, const struct recorded_job *job, const struct details *admitted)
{
    AUTO_DETAILS struct details ended = details_read(&job->finish);
    const struct record *admit = &job->admit;
    AUTO_JSON json_t *object = json_object();

    json_object_set_new(object, "id", text_of(admit->id));
    json_object_set_new(object, "status", text_of(recorded_job_status(job)));
    json_object_set_new(object, "number", json_integer(admit->position));
    json_object_set_new(object, "time", text_of(timestamp_exact(admit->time_us).text));
    json_object_set_new(object, "finished",
                        job->finish.position ? text_of(timestamp_exact(job->finish.time_us).text)
                                             : json_null());
    json_object_set_new(object, "tenant", text_of(admit->tenant));
    json_object_set_new(object, "user", text_or_null(admit->user));
    json_object_set_new(object, "session", text_or_null(admitted->session));
    json_object_set_new(object, "op", text_or_null(admitted->op));
    json_object_set_new(object, "profile", text_or_null(admitted->profile));
    json_object_set_new(object, "pushed", json_boolean(admit->pushed));
    json_object_set_new(object, "writer", text_of(admit->writer));
    json_object_set_new(object, "request",
                        admitted->request ? json_incref(admitted->request) : json_object());
    json_object_set_new(object, "verdict", text_of(admit->label));
    json_object_set_new(object, "rules_digest", text_or_null(admitted->rules_digest));
    if (admitted->runnable_sha256[0])
        json_object_set_new(object, "runnable_sha256", text_of(admitted->runnable_sha256));
    json_object_set_new(object, "findings",
                        admitted->findings ? json_incref(admitted->findings) : json_array());
    json_object_set_new(object, "denials", ended.denials ? json_incref(ended.denials) : json_array());
    json_object_set_new(object, "usage", ended.usage ? json_incref(ended.usage) : json_null());
    json_append(out, object);
    out->length--;
}

/* Appends the syntax that leads up to a value, then the value, which it consumes. */
static void append_value(struct buffer *out, const char *syntax, json_t *value)
{
    buffer_append_string(out, syntax);
    json_append(out, value);
    json_decref(value);
}

static json_t *part_or_null(const struct body *body, size_t index)
{
    return index < body->count ? json_text(body->parts[index]) : json_null();
}

/* Copied, so that numbers keep every digit. What is not JSON to every reader becomes a string. */
static void append_stored(struct buffer *out, const char *syntax, struct bytes text)
{
    AUTO_JSON json_t *parsed =
        json_loadb(text.data, text.length, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);

    buffer_append_string(out, syntax);
    if (parsed)
        buffer_append(out, text.data, text.length);
    else
        append_value(out, "", text.length > 0 ? json_text(text) : json_null());
}

static void append_content(struct buffer *out, const json_t *source_names, const struct job_content *content)
{
    const struct body *request = &content->request;
    AUTO_BUFFER struct buffer result = {0};
    struct bytes meta = stored_result_split(body_part(&content->result, 0), &result);

    append_value(out, ",\"pruned\":", json_boolean(content->pruned));
    append_value(out, ",\"code\":", part_or_null(request, ADMIT_PART_CODE));
    if (content->runnable_differs)
        append_value(out, ",\"runnable\":", part_or_null(&content->runnable, 0));
    buffer_append_string(out, ",\"sources\":[");
    for (size_t i = 0; i < json_array_size(source_names); i++) {
        append_value(out, i > 0 ? ",{\"name\":" : "{\"name\":", json_incref(json_array_get(source_names, i)));
        append_value(out, ",\"code\":", part_or_null(request, ADMIT_PART_FIRST_SOURCE + i));
        buffer_append_string(out, "}");
    }
    buffer_append_string(out, "],\"notes\":[");
    FOR_EACH (note, content->notes) {
        append_value(out,
                     note > content->notes.items ? ",{\"kind\":" : "{\"kind\":", text_of(note->record.label));
        append_value(out, ",\"time\":", json_string(timestamp_exact(note->record.time_us).text));
        append_stored(out, ",\"data\":", body_part(&note->body, 0));
        buffer_append_string(out, "}");
    }
    append_stored(out,
                  "],\"meta\":", request->count > ADMIT_PART_META ? request->parts[ADMIT_PART_META] : meta);
    append_stored(out, ",\"result\":", buffer_bytes(&result));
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

void job_json_print(const struct recorded_job *job, const struct job_content *content)
{
    AUTO_DETAILS struct details admitted = details_read(&job->admit);
    AUTO_BUFFER struct buffer line = {0};

    append_job(&line, job, &admitted);
    if (content)
        append_content(&line, admitted.sources, content);
    buffer_append_string(&line, "}");
    print_line(buffer_bytes(&line));
}

static int export_job(void *db, const struct recorded_job *job, struct error *err)
{
    AUTO_CONTENT struct job_content content = {0};

    if (job_content_load(db, job, &content, err) < 0)
        return -1;
    job_json_print(job, &content);
    return ferror(stdout) != 0;
}

int job_json_export(struct database *db, const struct filter *filter, struct error *err)
{
    return search_jobs(&(struct search){db, *filter, export_job, db}, 0, err);
}
