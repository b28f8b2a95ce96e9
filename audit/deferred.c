#include "audit/deferred.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "audit/job_handlers.h"
#include "common/log.h"

static int encrypt_and_store(struct audit_log *log, struct log_request *request, struct error *err)
{
    const char *tenant = request->defer->tenant;
    struct message *message = request->message;
    size_t count = message->part_count;

    if (!request->sealing.key)
        request->sealing = (struct sealing){log->deferral_key, tenant, message->parts, .part_count = count};
    if (seal_encrypt(&request->sealing, &request->seal, STEP_BYTES) == SEAL_MORE)
        return STEP_AGAIN;

    const struct bytes *parts = request->body.parts;
    if (!parts) {
        struct bytes *sealed = arena_allocate(&message->memory, (1 + count) * sizeof(*sealed));

        sealed[0] = buffer_bytes(&request->seal);
        memcpy(sealed + 1, message->parts, count * sizeof(*sealed));
        parts = sealed;
    }
    return body_writer_step(&request->body, &log->chain, tenant, parts, 1 + count, err);
}

static int add_row(struct audit_log *log, struct log_request *request, struct error *err)
{
    const struct defer_message *job = request->defer;
    struct body_row row = body_writer_row(&request->body);
    int64_t position;

    if (database_integer(log->chain.db,
                         "INSERT INTO deferred (writer, tenant, ticket, content, attachments)"
                         " VALUES ($1, $2, $3, $4, $5) RETURNING position",
                         PARAMETERS(SQL_STRING(log->chain.writer), SQL_STRING(job->tenant),
                                    SQL_STRING(job->ticket), SQL_BLOB(row.content),
                                    SQL_BLOB(row.attachments)),
                         &position, err) < 0)
        return -1;
    return body_writer_bind(&request->body, &log->chain, HOLDER_DEFERRED, position, err);
}

int handle_defer(struct audit_log *log, struct log_request *request, struct error *err)
{
    const char *ticket = request->defer->ticket;
    int64_t repeated;

    request->answer.ticket = ticket;
    if (database_integer(log->chain.db, "SELECT position FROM deferred WHERE ticket = $1",
                         PARAMETERS(SQL_STRING(ticket)), &repeated, err) < 0)
        return -1;

    int more = repeated ? 0 : encrypt_and_store(log, request, err);
    if (more != 0)
        return more;
    if (!repeated && add_row(log, request, err) < 0)
        return -1;
    return job_withdraw(log, ticket,
                        "The service stopped before this job ran. It is kept, and runs after the next start.",
                        err);
}

/* Leaves the decrypted parts in the answer, or skips the job. */
static int load_and_decrypt(struct audit_log *log, struct log_request *request, int64_t position,
                            struct error *err)
{
    const char *tenant = request->query->tenant;
    struct body *body = &request->answer_parts;
    enum seal_outcome outcome = SEAL_BROKEN;

    if (body->position != position)
        request->sealing = (struct sealing){0};

    int more = body_load_step(log->chain.db, "SELECT content, attachments FROM deferred WHERE position = $1",
                              position, body, err);
    if (more != 0)
        return more;
    if (body->count > 0 && !request->sealing.key)
        request->sealing =
            (struct sealing){log->deferral_key, tenant, body->parts + 1, .part_count = body->count - 1};
    if (body->count > 0)
        outcome = seal_decrypt(&request->sealing, body->parts[0], STEP_BYTES);
    if (outcome == SEAL_BROKEN) {
        log_error("deferred job %" PRId64
                  " of tenant %s cannot be decrypted, and is skipped (was signing.key "
                  "replaced?)",
                  position, tenant);
        request->skipped = position;
    }
    if (outcome != SEAL_DONE)
        return STEP_AGAIN;
    body->parts++;
    body->count--;
    return 0;
}

int handle_resume(struct audit_log *log, struct log_request *request, struct error *err)
{
    const struct audit_query *query = request->query;
    int64_t position;

    if (database_integer(log->chain.db,
                         "SELECT position FROM deferred WHERE writer = $1 AND tenant = $2 AND position > $3"
                         " ORDER BY position LIMIT 1",
                         PARAMETERS(SQL_STRING(log->chain.writer), SQL_STRING(query->tenant),
                                    SQL_INTEGER(MAX(query->cursor, request->skipped))),
                         &position, err) < 0)
        return -1;
    request->answer = (struct audit_answer){query->ticket, .cursor = position ? position : query->cursor};
    if (position)
        return load_and_decrypt(log, request, position, err);
    body_release(&request->answer_parts);
    return 0;
}

int handle_forget(struct audit_log *log, struct log_request *request, struct error *err)
{
    const struct audit_query *query = request->query;
    int64_t position;

    if (database_integer(
            log->chain.db,
            "DELETE FROM deferred WHERE writer = $1 AND tenant = $2 AND position = $3 RETURNING position",
            PARAMETERS(SQL_STRING(log->chain.writer), SQL_STRING(query->tenant), SQL_INTEGER(query->cursor)),
            &position, err) < 0)
        return -1;
    if (!position)
        return 0;
    log->sweep.due = true;
    return holders_release(log->chain.db, HOLDER_DEFERRED, position, position, err);
}

int deferred_report_others(const struct audit_log *log, struct error *err)
{
    AUTO_ROWS struct rows rows = {0};

    if (database_query(log->chain.db,
                       "SELECT writer, count(*) FROM deferred WHERE writer <> $1 GROUP BY writer",
                       PARAMETERS(SQL_STRING(log->chain.writer)), &rows, err) < 0)
        return -1;
    for (size_t i = 0; i < rows.count; i++)
        log_warning("deferred jobs that wait for the writer %s: %" PRId64
                    " (if no service has that name any more, see docs/scaling.md)",
                    rows_at(&rows, i)[0].bytes.data, rows_at(&rows, i)[1].integer);
    return 0;
}
