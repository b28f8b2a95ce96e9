#include "audit/query/job_json.h"

#include <stdio.h>
#include <utf8proc.h>

#include "audit/chain/stored_result.h"
#include "audit/query/timestamp.h"
#include "common/text.h"

enum {
    ASCII_DELETE = 0x7f
};

struct job_line {
    const char *id, *status, *time, *finished, *tenant, *user, *session, *op, *profile, *writer, *verdict,
        *rules_digest;
    int64_t number;
    bool pushed;
    json_t *request, *findings, *denials, *usage;
};

#define OR_NULL(member) FIELD(job_line, member, .absent = AS_NULL)
static const struct field line_fields[] = {
    FIELD(job_line, id),
    FIELD(job_line, status),
    FIELD(job_line, number),
    FIELD(job_line, time),
    OR_NULL(finished),
    FIELD(job_line, tenant),
    OR_NULL(user),
    OR_NULL(session),
    OR_NULL(op),
    OR_NULL(profile),
    FIELD(job_line, pushed),
    FIELD(job_line, writer),
    FIELD(job_line, request),
    FIELD(job_line, verdict),
    OR_NULL(rules_digest),
    FIELD(job_line, findings),
    FIELD(job_line, denials),
    OR_NULL(usage),
    {0},
};

static const char *null_if_empty(const char *text)
{
    return text[0] ? text : NULL;
}

/* Leaves the object open for more members. */
static void append_job(struct buffer *out, const struct recorded_job *job, const struct details *admitted)
{
    AUTO_DETAILS struct details ended = details_read(&job->finish);
    AUTO_JSON json_t *empty_object = json_object();
    AUTO_JSON json_t *empty_list = json_array();
    struct timestamp time = timestamp_exact(job->admit.time_us);
    struct timestamp finished = timestamp_exact(job->finish.time_us);
    struct job_line line = {
        .id = job->admit.id,
        .status = recorded_job_status(job),
        .number = job->admit.position,
        .time = time.text,
        .finished = job->finish.position ? finished.text : NULL,
        .tenant = job->admit.tenant,
        .user = null_if_empty(job->admit.user),
        .session = null_if_empty(admitted->session),
        .op = null_if_empty(admitted->op),
        .profile = null_if_empty(admitted->profile),
        .pushed = job->admit.pushed,
        .writer = job->admit.writer,
        .request = admitted->request ? admitted->request : empty_object,
        .verdict = job->admit.label,
        .rules_digest = null_if_empty(admitted->rules_digest),
        .findings = admitted->findings ? admitted->findings : empty_list,
        .denials = ended.denials ? ended.denials : empty_list,
        .usage = ended.usage,
    };
    AUTO_JSON json_t *object = fields_write(line_fields, &line, json_object());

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
    buffer_append_string(out, ",\"sources\":[");
    for (size_t i = 0; i < json_array_size(source_names); i++) {
        append_value(out, i > 0 ? ",{\"name\":" : "{\"name\":", json_incref(json_array_get(source_names, i)));
        append_value(out, ",\"code\":", part_or_null(request, ADMIT_PART_FIRST_SOURCE + i));
        buffer_append_string(out, "}");
    }
    buffer_append_string(out, "],\"notes\":[");
    for (size_t i = 0; i < content->note_count; i++) {
        const struct note *note = &content->notes[i];

        append_value(out, i > 0 ? ",{\"kind\":" : "{\"kind\":", json_text(bytes_of(note->record.label)));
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
