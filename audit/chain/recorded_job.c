#include "audit/chain/recorded_job.h"

#include <string.h>

struct recorded_job recorded_job_from_row(const struct value *row)
{
    return (struct recorded_job){record_from_row(row), record_from_row(row + RECORD_COLUMN_COUNT)};
}

const char *recorded_job_status(const struct recorded_job *job)
{
    return job->finish.position ? job->finish.label : STILL_RUNNING;
}

bool recorded_job_ended_as(const struct recorded_job *job, enum status status)
{
    return strcmp(recorded_job_status(job), status_names[status]) == 0;
}

bool recorded_job_has_verdict(const struct recorded_job *job, enum gate_verdict verdict)
{
    return strcmp(job->admit.label, gate_verdict_names[verdict]) == 0;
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

static int load_runnable(struct database *db, const struct recorded_job *job, struct job_content *content,
                         struct error *err)
{
    AUTO_ROWS struct rows rows = {0};

    if (database_query(
            db, SELECT_RECORDS " WHERE job = $1 AND job > 0 AND kind = 'runnable' ORDER BY position LIMIT 1",
            PARAMETERS(SQL_INTEGER(job->admit.position)), &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return 0;

    struct record runnable = record_from_row(rows_at(&rows, 0));
    content->runnable_differs = true;
    return load_body(db, &runnable, &content->runnable, &content->pruned, err);
}

int job_content_load(struct database *db, const struct recorded_job *job, struct job_content *content,
                     struct error *err)
{
    if (load_body(db, &job->admit, &content->request, &content->pruned, err) < 0 ||
        load_runnable(db, job, content, err) < 0 ||
        load_body(db, &job->finish, &content->result, &content->pruned, err) < 0 ||
        database_query(db, SELECT_RECORDS " WHERE job = $1 AND job > 0 AND kind = 'note' ORDER BY number",
                       PARAMETERS(SQL_INTEGER(job->admit.position)), &content->storage, err) < 0)
        return -1;
    for (size_t i = 0; i < content->storage.count; i++) {
        struct note *note = ARENA_APPEND(&content->storage.memory, &content->notes);

        *note = (struct note){.record = record_from_row(rows_at(&content->storage, i))};
        if (load_body(db, &note->record, &note->body, &content->pruned, err) < 0)
            return -1;
    }
    return 0;
}

void job_content_release(struct job_content *content)
{
    FOR_EACH (note, content->notes)
        body_release(&note->body);
    body_release(&content->request);
    body_release(&content->runnable);
    body_release(&content->result);
    rows_release(&content->storage);
    *content = (struct job_content){0};
}
