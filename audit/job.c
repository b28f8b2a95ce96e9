#include "audit/job.h"

#include <stdlib.h>
#include <string.h>

#define META_KEY ",\"meta\":"

struct job job_from_row(const struct value *row)
{
    return (struct job){record_from_row(row), record_from_row(row + RECORD_COLUMN_COUNT)};
}

const char *job_status(const struct job *job)
{
    return job->finish.position ? job->finish.label : "running";
}

static int load_body(struct database *db, const struct record *record, struct body *body, bool *missing,
                     struct error *err)
{
    if (record->body_digest.length == 0)
        return 0;
    if (body_load(db, record->position, body, err) < 0)
        return -1;
    *missing |= body->count == 0;
    return 0;
}

int job_content_load(struct database *db, const struct job *job, struct job_content *content,
                     struct error *err)
{
    if (load_body(db, &job->admit, &content->request, &content->pruned, err) < 0 ||
        load_body(db, &job->finish, &content->result, &content->pruned, err) < 0 ||
        database_query(db, SELECT_RECORDS " WHERE job = $1 AND job > 0 AND kind = 'note' ORDER BY number",
                       PARAMETERS(SQL_INTEGER(job->admit.position)), &content->storage, err) < 0)
        return -1;
    content->notes = xcalloc(content->storage.count + 1, sizeof(*content->notes));
    while (content->note_count < content->storage.count) {
        struct note *note = &content->notes[content->note_count];

        note->record = record_from_row(rows_at(&content->storage, content->note_count++));
        if (load_body(db, &note->record, &note->body, &content->pruned, err) < 0)
            return -1;
    }
    return 0;
}

void job_content_release(struct job_content *content)
{
    for (size_t i = 0; i < content->note_count; i++)
        body_release(&content->notes[i].body);
    free(content->notes);
    body_release(&content->request);
    body_release(&content->result);
    rows_release(&content->storage);
    *content = (struct job_content){0};
}

struct bytes job_split_result(struct bytes result, struct buffer *rest)
{
    const size_t key_length = strlen(META_KEY);
    bool in_string = false;
    int64_t depth = 0;

    for (size_t i = 0; i + key_length < result.length; i++) {
        char byte = result.data[i];

        if (in_string && byte == '\\') {
            i++;
        } else if (in_string || byte == '"') {
            in_string ^= byte == '"';
        } else if (depth == 1 && memcmp(result.data + i, META_KEY, key_length) == 0) {
            buffer_append(rest, result.data, i);
            buffer_append_string(rest, "}");
            return (struct bytes){result.data + i + key_length, result.length - i - key_length - 1};
        } else {
            depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
        }
    }
    buffer_append(rest, result.data, result.length);
    return bytes_of("");
}
