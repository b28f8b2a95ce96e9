#include "audit/outbox.h"

#include "audit/store/migrations.h"

#define SELECT_PUSHED SELECT_RECORDS " WHERE kind = 'finish' AND pushed = 1 AND tenant = $1"
#define FIRST_AFTER_CURSOR " AND position > $2 ORDER BY position LIMIT 1"
#define FIND_OLDEST "SELECT record FROM outbox WHERE tenant = $1 AND record >= $2 ORDER BY record LIMIT 1"

int outbox_keep_order(struct database *db, struct error *err)
{
    if (db->driver->dialect != DIALECT_POSTGRES)
        return 0;
    /* Writers commit in any order. Under this lock, held to the commit, positions rise as they become
     * visible. */
    return database_execute(db, "SELECT pg_advisory_xact_lock(hashtext('lockgate cursors'))", NO_PARAMETERS,
                            err);
}

int outbox_add(struct database *db, const struct record *finish, struct error *err)
{
    return database_execute(db, "INSERT INTO outbox (tenant, record) VALUES ($1, $2)",
                            PARAMETERS(SQL_STRING(finish->tenant), SQL_INTEGER(finish->position)), err);
}

/* Answers with the finish record in `found`, if there is one. */
static int answer_with(const struct audit_log *log, const struct rows *found, struct log_request *request,
                       struct error *err)
{
    request->answer =
        (struct audit_answer){.ticket = request->query->ticket, .cursor = request->query->cursor};
    if (found->count == 0)
        return 0;

    struct record finish = record_from_row(rows_at(found, 0));
    request->answer.cursor = finish.position;
    return log_request_load_result(request, log, &finish, err);
}

static int find_pushed(struct database *db, const char *tenant, int64_t cursor, struct rows *found,
                       struct error *err)
{
    return database_query(db, SELECT_PUSHED " AND position = $2",
                          PARAMETERS(SQL_STRING(tenant), SQL_INTEGER(cursor)), found, err);
}

/* `found` holds the finish record whose result changes hands. */
static int record_change(struct audit_log *log, enum record_kind kind, const struct rows *found,
                         const char *ticket, struct error *err)
{
    struct record finish = record_from_row(rows_at(found, 0));
    struct record change = {.kind = kind, .job = finish.job, .number = finish.position, .label = ticket};

    return chain_append(&log->chain, &change, NULL, NULL, 0, err);
}

/* The result changes hands in the last step, so it is not lost with a scheduler that dies while it is read.
 */
static int claim_oldest(struct audit_log *log, struct log_request *request, struct error *err)
{
    static const char *const find_oldest[DIALECT_COUNT] = {
        [DIALECT_SQLITE] = FIND_OLDEST,
        [DIALECT_POSTGRES] = FIND_OLDEST " FOR UPDATE SKIP LOCKED",
    };
    struct database *db = log->chain.db;
    const struct audit_query *query = request->query;
    int64_t begun = request->answer_parts.position;
    AUTO_ROWS struct rows found = {0};
    int64_t cursor;

    if (database_integer(db, find_oldest[db->driver->dialect],
                         PARAMETERS(SQL_STRING(query->tenant), SQL_INTEGER(begun)), &cursor, err) < 0)
        return -1;
    if (begun != 0 && cursor != begun) { /* another writer is taking it */
        body_release(&request->answer_parts);
        return STEP_AGAIN;
    }
    if (cursor != 0 && find_pushed(db, query->tenant, cursor, &found, err) < 0)
        return -1;

    int more = answer_with(log, &found, request, err);
    if (more != 0 || cursor == 0)
        return more;
    if (database_execute(db, "DELETE FROM outbox WHERE tenant = $1 AND record = $2",
                         PARAMETERS(SQL_STRING(query->tenant), SQL_INTEGER(cursor)), err) < 0)
        return -1;
    return found.count > 0 ? record_change(log, RECORD_CLAIM, &found, query->ticket, err) : 0;
}

int handle_claim(struct audit_log *log, struct log_request *request, struct error *err)
{
    struct database *db = log->chain.db;
    AUTO_ROWS struct rows found = {0};
    int64_t claimed;

    if (database_integer(
            db, "SELECT number FROM records WHERE kind = 'claim' AND label = $1 AND " IS_LABELLED(""),
            PARAMETERS(SQL_STRING(request->query->ticket)), &claimed, err) < 0)
        return -1;
    if (!claimed)
        return claim_oldest(log, request, err);
    if (find_pushed(db, request->query->tenant, claimed, &found, err) < 0)
        return -1;
    return answer_with(log, &found, request, err);
}

int handle_unclaim(struct audit_log *log, struct log_request *request, struct error *err)
{
    struct database *db = log->chain.db;
    const struct audit_query *query = request->query;
    AUTO_ROWS struct rows found = {0};
    int64_t added;

    if (find_pushed(db, query->tenant, query->cursor, &found, err) < 0)
        return -1;
    if (found.count == 0)
        return 0;
    if (database_integer(
            db, "INSERT INTO outbox (tenant, record) VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING record",
            PARAMETERS(SQL_STRING(query->tenant), SQL_INTEGER(query->cursor)), &added, err) < 0)
        return -1;
    return added ? record_change(log, RECORD_UNCLAIM, &found, "", err) : 0;
}

int handle_next(struct audit_log *log, struct log_request *request, struct error *err)
{
    const struct audit_query *query = request->query;
    const char *user = query->user;
    const struct value values[] = {SQL_STRING(query->tenant), SQL_INTEGER(query->cursor),
                                   SQL_STRING(user ? user : "")};
    struct parameters parameters = {values, COUNT_OF(values) - 1};
    const char *sql = SELECT_PUSHED FIRST_AFTER_CURSOR;
    AUTO_ROWS struct rows found = {0};

    if (user) {
        parameters.count++;
        sql = user[0] ? SELECT_PUSHED " AND username = $3 AND username <> ''" FIRST_AFTER_CURSOR
                      : SELECT_PUSHED " AND username = $3" FIRST_AFTER_CURSOR;
    }
    if (database_query(log->chain.db, sql, parameters, &found, err) < 0)
        return -1;
    return answer_with(log, &found, request, err);
}
