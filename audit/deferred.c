#include "audit/deferred.h"

#include <inttypes.h>

#include "audit/job_handlers.h"
#include "common/log.h"

int handle_defer(struct audit_log *log, struct log_request *request, struct error *err)
{
    const struct defer_message *job = request->defer;
    const struct message *message = request->message;
    AUTO_BUFFER struct buffer packed = {0};

    request->answer.ticket = job->ticket;
    if (!request->sealing.key)
        request->sealing = (struct sealing){log->deferral_key, job->tenant, message->parts,
                                            .part_count = message->part_count};
    seal_encrypt(&request->sealing, &request->seal, SIZE_MAX);
    body_pack_attachments(&packed, message->parts, message->part_count);
    if (job_withdraw(log, job->ticket,
                     "The service stopped before this job ran. It is kept, and runs after the next start.",
                     err) < 0)
        return -1;
    return database_execute(log->chain.db,
                            "INSERT INTO deferred (writer, tenant, ticket, content, attachments)"
                            " VALUES ($1, $2, $3, $4, $5) ON CONFLICT (ticket) DO NOTHING",
                            PARAMETERS(SQL_STRING(log->chain.writer), SQL_STRING(job->tenant),
                                       SQL_STRING(job->ticket), SQL_BLOB(buffer_bytes(&request->seal)),
                                       SQL_BLOB(buffer_bytes(&packed))),
                            err);
}

int handle_resume(struct audit_log *log, struct log_request *request, struct error *err)
{
    const struct audit_query *query = request->query;
    struct body *body = &request->answer_parts;

    request->answer = (struct audit_answer){.ticket = query->ticket, .cursor = query->cursor};
    for (int64_t cursor = query->cursor;;) {
        body_release(body);
        if (database_query(
                log->chain.db,
                "SELECT content, attachments, position FROM deferred"
                " WHERE writer = $1 AND tenant = $2 AND position > $3 ORDER BY position LIMIT 1",
                PARAMETERS(SQL_STRING(log->chain.writer), SQL_STRING(query->tenant), SQL_INTEGER(cursor)),
                &body->storage, err) < 0)
            return -1;
        if (body->storage.count == 0)
            return 0;

        const struct value *row = rows_at(&body->storage, 0);
        cursor = row[2].integer;
        body_unpack_attachments(body, row[1].bytes);

        struct sealing sealing = {log->deferral_key, query->tenant, body->parts, .part_count = body->count};
        if (seal_decrypt(&sealing, row[0].bytes, SIZE_MAX) == SEAL_DONE) {
            request->answer.cursor = cursor;
            return 0;
        }
        log_error("deferred job %" PRId64
                  " of tenant %s cannot be decrypted, and is skipped (was signing.key "
                  "replaced?)",
                  cursor, query->tenant);
    }
}

int handle_forget(struct audit_log *log, struct log_request *request, struct error *err)
{
    return database_execute(log->chain.db,
                            "DELETE FROM deferred WHERE writer = $1 AND tenant = $2 AND position = $3",
                            PARAMETERS(SQL_STRING(log->chain.writer), SQL_STRING(request->query->tenant),
                                       SQL_INTEGER(request->query->cursor)),
                            err);
}
