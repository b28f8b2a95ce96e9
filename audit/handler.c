#include "audit/handler.h"

#include <string.h>

#include "audit/chain/stored_result.h"
#include "audit/store/postgres_failover.h"

int log_request_load_result(struct log_request *request, const struct audit_log *log,
                            const struct record *finish, struct error *err)
{
    struct database *db = log->chain.db;
    int more = stored_result_load(db, finish, &request->answer_parts, err);

    if (more != 0 || db->driver->dialect != DIALECT_POSTGRES ||
        strcmp(finish->writer, log->chain.writer) == 0)
        return more;
    /* Another writer's commit shows once that gives up waiting for the standbys, which may still lack it. */
    return postgres_await_standbys_at_commit(db, err);
}

void log_request_roll_back(struct log_request *request)
{
    body_release(&request->answer_parts);
    request->body.bound = request->runnable.bound = false;
}

void log_request_release(struct log_request *request, struct audit_log *log)
{
    body_release(&request->answer_parts);
    body_writer_release(&request->body, &log->sweep);
    body_writer_release(&request->runnable, &log->sweep);
    buffer_release(&request->seal);
    message_release(&request->message);
}
