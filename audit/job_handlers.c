#include "audit/job_handlers.h"

#include <sodium.h>
#include <string.h>

#include "audit/chain/stored_result.h"
#include "audit/outbox.h"
#include "audit/store/migrations.h"
#include "common/table.h"

#define UNFINISHED_COLUMNS RECORD_COLUMNS("a.") ", u.ticket, u.instance"
#define SELECT_UNFINISHED \
    "SELECT " UNFINISHED_COLUMNS " FROM unfinished u CROSS JOIN records a WHERE a.position = u.job"

#define WITH_ID " WHERE a.kind = 'admit' AND a.id = $1 AND a.tenant = $2 AND a.username = $3"
#define SELECT_ATTEMPTS "SELECT " JOB_COLUMNS " FROM records a" JOIN_FINISH WITH_ID

struct request_hash {
    char hex[2 * crypto_generichash_BYTES_MIN + 1];
};

/* The last job under this id. `rows` keeps what `job` points to. */
static int find_by_id(struct audit_log *log, const char *tenant, const char *user, const char *id,
                      struct rows *rows, struct recorded_job *job, struct error *err)
{
    if (database_query(log->chain.db, SELECT_ATTEMPTS " ORDER BY a.number DESC LIMIT 1",
                       PARAMETERS(SQL_STRING(id), SQL_STRING(tenant), SQL_STRING(user)), rows, err) < 0)
        return -1;
    *job = rows->count > 0 ? recorded_job_from_row(rows_at(rows, 0)) : (struct recorded_job){0};
    return 0;
}

/* In these cases nothing ran, and the client is told to try again. */
static bool id_is_free(const struct recorded_job *job)
{
    return !job->admit.position || recorded_job_ended_as(job, STATUS_UNAVAILABLE) ||
           recorded_job_ended_as(job, STATUS_THROTTLED) || recorded_job_has_verdict(job, GATE_NONE);
}

/* `admit` gets position 0 when the ticket's job is not under way. */
static int find_by_ticket(struct audit_log *log, const char *ticket, struct rows *rows, struct record *admit,
                          struct error *err)
{
    if (database_query(log->chain.db, SELECT_UNFINISHED " AND u.ticket = $1", PARAMETERS(SQL_STRING(ticket)),
                       rows, err) < 0)
        return -1;
    *admit = rows->count > 0 ? record_from_row(rows_at(rows, 0)) : (struct record){0};
    return 0;
}

static struct request_hash hash_request(const struct audit_log *log, const char *digest)
{
    uint8_t binary[crypto_generichash_BYTES_MIN];
    struct request_hash hash;

    crypto_generichash(binary, sizeof(binary), (const uint8_t *)digest, strlen(digest), log->request_key,
                       crypto_generichash_KEYBYTES);
    sodium_bin2hex(hash.hex, sizeof(hash.hex), binary, sizeof(binary));
    return hash;
}

/* One record for each rule that fired, by which `audit list --rule` finds the job. */
static int add_rules(struct audit_log *log, int64_t job, struct findings findings, struct error *err)
{
    CLEANUP(table_clear) struct table seen = {0};

    FOR_EACH (finding, findings) {
        struct record rule = {.kind = RECORD_RULE, .job = job, .label = finding->rule};

        if (table_get(&seen, bytes_of(finding->rule)))
            continue;
        table_put(&seen, bytes_of(finding->rule), finding);
        if (chain_append(&log->chain, &rule, NULL, NULL, 0, err) < 0)
            return -1;
    }
    return 0;
}

static bool runnable_differs(const struct log_request *request)
{
    return request->admit->runnable == RUNNABLE_IS_LAST_PART && request->message->part_count > 0;
}

/* The runnable text has a record of its own, since every further part of an admit's body is an upload. */
static int store_texts(struct audit_log *log, struct log_request *request, struct runnable_digest *digest,
                       struct error *err)
{
    const struct admit_message *job = request->admit;
    const struct message *message = request->message;
    bool differs = runnable_differs(request);
    size_t submitted_count = message->part_count - differs;
    struct bytes runnable = message_part(message, differs ? submitted_count : ADMIT_PART_CODE);

    if (job->runnable != RUNNABLE_NONE && details_digest_step(&request->runnable_hash, runnable, digest) != 0)
        return STEP_AGAIN;

    int more =
        body_writer_step(&request->body, &log->chain, job->tenant, message->parts, submitted_count, err);
    if (more != 0 || !differs)
        return more;
    return body_writer_step(&request->runnable, &log->chain, job->tenant, &message->parts[submitted_count], 1,
                            err);
}

static int add_job(struct audit_log *log, struct log_request *request, int64_t attempt, struct error *err)
{
    const struct admit_message *job = request->admit;
    struct request_hash hash = hash_request(log, job->request_digest);
    struct details details = details_of_message(RECORD_ADMIT, request->message);
    struct runnable_digest digest;
    struct record admit = {
        .kind = RECORD_ADMIT,
        .number = attempt,
        .tenant = job->tenant,
        .user = job->user,
        .id = job->id,
        .pushed = job->pushed,
        .label = gate_verdict_names[job->verdict],
    };
    int more = store_texts(log, request, &digest, err);

    if (more != 0)
        return more;
    details.request_hash = hash.hex;
    details.runnable_sha256 = job->runnable != RUNNABLE_NONE ? digest.hex : NULL;
    if (body_writer_append(&request->body, &log->chain, &admit, &details, err) < 0)
        return -1;

    struct record runnable = {.kind = RECORD_RUNNABLE, .job = admit.position};
    if ((runnable_differs(request) &&
         body_writer_append(&request->runnable, &log->chain, &runnable, NULL, err) < 0) ||
        add_rules(log, admit.position, job->findings, err) < 0)
        return -1;
    return database_execute(
        log->chain.db, "INSERT INTO unfinished (ticket, job, instance) VALUES ($1, $2, $3)",
        PARAMETERS(SQL_STRING(job->ticket), SQL_INTEGER(admit.position), SQL_STRING(log->chain.instance)),
        err);
}

/* For a request under the id of `job`. Either of `digest` and `ticket` may be NULL, and is then not compared.
 */
static enum audit_outcome outcome_of_repeat(const struct audit_log *log, const struct recorded_job *job,
                                            const char *digest, const char *ticket)
{
    AUTO_DETAILS struct details admitted = details_read(&job->admit);

    if (digest && strcmp(admitted.request_hash, hash_request(log, digest).hex) != 0)
        return OUTCOME_CONFLICT;
    if (job->finish.position)
        return OUTCOME_DONE;
    /* The same ticket: the first answer never reached the scheduler. */
    return ticket && strcmp(admitted.ticket, ticket) == 0 ? OUTCOME_NEW : OUTCOME_RUNNING;
}

void refuse_admit(struct log_request *request, const char *why)
{
    /* A copy, since a later request of the same commit may meet another failure. */
    why = arena_printf(&request->message->memory, "%s", why);
    request->answer = (struct audit_answer){request->admit->ticket, OUTCOME_UNAVAILABLE, .message = why};
}

int handle_admit(struct audit_log *log, struct log_request *request, struct error *err)
{
    const struct admit_message *admit = request->admit;
    AUTO_ROWS struct rows rows = {0};
    struct recorded_job job;

    if (find_by_id(log, admit->tenant, admit->user, admit->id, &rows, &job, err) < 0)
        return -1;
    request->answer = (struct audit_answer){.ticket = admit->ticket, .outcome = OUTCOME_NEW};
    if (!id_is_free(&job)) {
        request->answer.outcome = outcome_of_repeat(log, &job, admit->request_digest, admit->ticket);
        return 0;
    }
    if (!log->refusal)
        return add_job(log, request, job.admit.number + 1, err);
    refuse_admit(request, log->refusal);
    return 0;
}

int handle_fetch(struct audit_log *log, struct log_request *request, struct error *err)
{
    const struct audit_query *query = request->query;
    const char *digest = query->request_digest[0] ? query->request_digest : NULL;
    AUTO_ROWS struct rows rows = {0};
    struct recorded_job job;

    if (find_by_id(log, query->tenant, query->user ? query->user : "", query->id, &rows, &job, err) < 0)
        return -1;
    request->answer = (struct audit_answer){.ticket = query->ticket, .outcome = OUTCOME_UNKNOWN};
    if (job.admit.position && !(digest && id_is_free(&job)))
        request->answer.outcome = outcome_of_repeat(log, &job, digest, NULL);
    if (request->answer.outcome != OUTCOME_DONE)
        return 0;
    return log_request_load_result(request, log, &job.finish, err);
}

/* One step towards a body that has all of the request's parts. */
static int store_parts(struct audit_log *log, struct log_request *request, const char *tenant,
                       struct error *err)
{
    const struct message *message = request->message;

    return body_writer_step(&request->body, &log->chain, tenant, message->parts, message->part_count, err);
}

void refuse_note(struct log_request *request, const char *why)
{
    (void)why;
    request->answer = (struct audit_answer){.ticket = request->note->ticket, .number = request->note->number};
}

int handle_note(struct audit_log *log, struct log_request *request, struct error *err)
{
    const struct note_message *event = request->note;
    AUTO_ROWS struct rows rows = {0};
    struct record admit;
    int64_t stored;

    if (find_by_ticket(log, event->ticket, &rows, &admit, err) < 0)
        return -1;
    request->answer =
        (struct audit_answer){event->ticket, .number = event->number, .ok = admit.position != 0};
    if (!admit.position)
        return 0;

    struct record note = {
        .kind = RECORD_NOTE, .job = admit.position, .number = event->number, .label = event->kind};
    if (database_integer(
            log->chain.db,
            "SELECT count(*) FROM records WHERE job = $1 AND job > 0 AND kind = 'note' AND number = $2",
            PARAMETERS(SQL_INTEGER(note.job), SQL_INTEGER(note.number)), &stored, err) < 0)
        return -1;
    if (stored)
        return 0;

    int more = store_parts(log, request, admit.tenant, err);
    return more != 0 ? more : body_writer_append(&request->body, &log->chain, &note, NULL, err);
}

/* `details` may be NULL, and `ticket` too if the job was never under way. */
static int end_job(struct audit_log *log, const struct record *admit, const char *ticket, enum status status,
                   const struct details *details, struct body_writer *result, struct error *err)
{
    struct record finish = {
        .kind = RECORD_FINISH,
        .job = admit->position,
        .tenant = admit->tenant,
        .user = admit->user,
        .id = admit->id,
        .pushed = admit->pushed,
        .label = status_names[status],
    };

    if (finish.pushed && outbox_keep_order(log->chain.db, err) < 0)
        return -1;
    if (body_writer_append(result, &log->chain, &finish, details, err) < 0)
        return -1;
    if (finish.pushed && outbox_add(log->chain.db, &finish, err) < 0)
        return -1;
    if (!ticket)
        return 0;
    return database_execute(log->chain.db, "DELETE FROM unfinished WHERE ticket = $1",
                            PARAMETERS(SQL_STRING(ticket)), err);
}

/* For a `finish` whose job is not under way: it is a repeat, or the log has lost or ended the job. */
static int explain_ending(struct audit_log *log, struct log_request *request, struct error *err)
{
    const struct finish_message *ending = request->finish;
    AUTO_FREE char *pattern = xasprintf("{\"ticket\":\"%s\"%%", ending->ticket);
    AUTO_ROWS struct rows rows = {0};

    if (database_query(log->chain.db,
                       SELECT_ATTEMPTS " AND a.number > 0 AND a.label <> 'none' AND a.details LIKE $4"
                                       " AND f.position IS NOT NULL ORDER BY a.number DESC LIMIT 1",
                       PARAMETERS(SQL_STRING(ending->id), SQL_STRING(ending->tenant),
                                  SQL_STRING(ending->user), SQL_STRING(pattern)),
                       &rows, err) < 0)
        return -1;
    request->answer.outcome = OUTCOME_UNKNOWN;
    if (rows.count == 0)
        return 0;

    struct recorded_job job = recorded_job_from_row(rows_at(&rows, 0));
    bool invented = !job.finish.details[0]; /* by end_without_result */
    request->answer.outcome = invented ? OUTCOME_CONFLICT : OUTCOME_DONE;
    return invented ? log_request_load_result(request, log, &job.finish, err) : 0;
}

int handle_finish(struct audit_log *log, struct log_request *request, struct error *err)
{
    const struct message *message = request->message;
    const char *ticket = request->finish->ticket;
    struct details details = details_of_message(RECORD_FINISH, message);
    AUTO_ROWS struct rows rows = {0};
    struct record admit;

    if (find_by_ticket(log, ticket, &rows, &admit, err) < 0)
        return -1;
    request->answer = (struct audit_answer){.ticket = ticket, .outcome = OUTCOME_DONE};
    if (!admit.position)
        return explain_ending(log, request, err);

    int more = store_parts(log, request, admit.tenant, err);
    if (more != 0)
        return more;
    return end_job(log, &admit, ticket, request->finish->status, &details, &request->body, err);
}

/* The next attempt if the id is free. Else one below all others, where no search for the job meets it. */
static int number_refusal(struct audit_log *log, struct record *admit, struct error *err)
{
    AUTO_ROWS struct rows rows = {0};
    struct recorded_job job;
    int64_t lowest;

    if (find_by_id(log, admit->tenant, admit->user, admit->id, &rows, &job, err) < 0)
        return -1;
    admit->number = job.admit.number + 1;
    if (id_is_free(&job))
        return 0;
    if (database_integer(
            log->chain.db, "SELECT a.number FROM records a" WITH_ID " ORDER BY a.number LIMIT 1",
            PARAMETERS(SQL_STRING(admit->id), SQL_STRING(admit->tenant), SQL_STRING(admit->user)), &lowest,
            err) < 0)
        return -1;
    admit->number = lowest < 0 ? lowest - 1 : -1;
    return 0;
}

void refuse_refusal(struct log_request *request, const char *why)
{
    (void)why;
    request->answer = (struct audit_answer){.ticket = request->refuse->ticket};
}

int handle_refuse(struct audit_log *log, struct log_request *request, struct error *err)
{
    const struct refuse_message *refusal = request->refuse;
    struct details details = details_of_message(RECORD_ADMIT, request->message);
    struct record admit = {
        .kind = RECORD_ADMIT,
        .tenant = refusal->tenant,
        .user = refusal->user,
        .id = refusal->id,
        .pushed = true,
        .label = gate_verdict_names[GATE_NONE],
    };
    int64_t repeated;

    if (database_integer(log->chain.db,
                         "SELECT job FROM records WHERE kind = 'refuse' AND label = $1 AND " IS_LABELLED(""),
                         PARAMETERS(SQL_STRING(refusal->ticket)), &repeated, err) < 0)
        return -1;
    request->answer = (struct audit_answer){.ticket = refusal->ticket, .ok = repeated || !log->refusal};
    if (repeated || log->refusal)
        return 0;

    int more = store_parts(log, request, refusal->tenant, err);
    if (more != 0)
        return more;
    if (number_refusal(log, &admit, err) < 0 || chain_append(&log->chain, &admit, &details, NULL, 0, err) < 0)
        return -1;

    /* No index finds an admit record by its ticket. */
    struct record marker = {.kind = RECORD_REFUSE, .job = admit.position, .label = refusal->ticket};
    if (chain_append(&log->chain, &marker, NULL, NULL, 0, err) < 0)
        return -1;
    return end_job(log, &admit, NULL, refusal->status, NULL, &request->body, err);
}

/* Ends a job whose scheduler will never send its result. */
static int end_without_result(struct audit_log *log, const struct record *admit, const char *ticket,
                              enum status status, const char *why, struct error *err)
{
    AUTO_BODY struct body request = {0};
    AUTO_BUFFER struct buffer result = {0};

    if (body_load_first(log->chain.db, admit->position, ADMIT_PART_META + 1, &request, err) < 0)
        return -1;
    stored_result_invent(&result, &(struct recorded_job){.admit = *admit},
                         body_part(&request, ADMIT_PART_META), status, why);

    struct bytes part = buffer_bytes(&result);
    return end_job(log, admit, ticket, status, NULL, &(struct body_writer){.parts = &part, .count = 1}, err);
}

int job_withdraw(struct audit_log *log, const char *ticket, const char *why, struct error *err)
{
    AUTO_ROWS struct rows rows = {0};
    struct record admit;

    if (find_by_ticket(log, ticket, &rows, &admit, err) < 0)
        return -1;
    if (!admit.position)
        return 0;
    admit.pushed = false; /* the job gets its one answer in another way */
    return end_without_result(log, &admit, ticket, STATUS_UNAVAILABLE, why, err);
}

int handle_withdraw(struct audit_log *log, struct log_request *request, struct error *err)
{
    return job_withdraw(log, request->admit->ticket,
                        "The audit log could not be reached, so the job did not run. Send it again.", err);
}

int handle_recover(struct audit_log *log, struct log_request *request, struct error *err)
{
    static const char why[] = "The service stopped before this job's result was recorded. It may have run, "
                              "and will not run again under this id; use a new id to try again.";
    CLEANUP(table_clear) struct table kept = {0};
    AUTO_ROWS struct rows rows = {0};

    FOR_EACH (ticket, request->recover->keep)
        table_put(&kept, bytes_of(*ticket), ticket);
    if (database_query(log->chain.db, SELECT_UNFINISHED " AND a.writer = $1 ORDER BY u.job",
                       PARAMETERS(SQL_STRING(log->chain.writer)), &rows, err) < 0)
        return -1;
    for (size_t i = 0; i < rows.count; i++) {
        struct record admit = record_from_row(rows_at(&rows, i));
        const char *ticket = rows_at(&rows, i)[RECORD_COLUMN_COUNT].bytes.data;
        const char *instance = rows_at(&rows, i)[RECORD_COLUMN_COUNT + 1].bytes.data;
        bool abandoned = strcmp(instance, log->chain.instance) == 0
                             ? !table_get(&kept, bytes_of(ticket))
                             : texts_contain(log->dead_instances, instance);

        if (abandoned && end_without_result(log, &admit, ticket, STATUS_LOST, why, err) < 0)
            return -1;
    }
    request->answer.shared = log->chain.db->driver->dialect == DIALECT_POSTGRES;
    return 0;
}
