#include "audit/outbox.h"

#include "audit/store/schema.h"
#include "audit/stored_result.h"

#define SELECT_PUSHED SELECT_RECORDS " WHERE kind = 'finish' AND pushed = 1 AND tenant = $1"
#define FIRST_AFTER_CURSOR " AND position > $2 ORDER BY position LIMIT 1"
#define TAKE_OLDEST(locking)                                                                     \
    "DELETE FROM outbox WHERE tenant = $1"                                                       \
    " AND record = (SELECT record FROM outbox WHERE tenant = $1 ORDER BY record LIMIT 1" locking \
    ") RETURNING record"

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

static struct value tenant_of(const struct message *request)
{
    return SQL_STRING(json_get_string(request->header, "tenant"));
}

/* Answers with the finish record in `found`, if there is one. */
static int answer_with(struct database *db, const char *type, const struct message *request,
                       const struct rows *found, struct answer *answer, struct error *err)
{
    struct record finish = {.position = json_get_integer(request->header, "cursor")};

    if (found->count > 0)
        finish = record_from_row(rows_at(found, 0));
    answer->header =
        json_pack("{ss ss sI}", "type", type, "ticket", json_get_string(request->header, "ticket"), "cursor",
                  (json_int_t)finish.position);
    return found->count > 0 ? stored_result_load(db, &finish, &answer->body, err) : 0;
}

static int find_pushed(struct database *db, const struct message *request, int64_t cursor, struct rows *found,
                       struct error *err)
{
    return database_query(db, SELECT_PUSHED " AND position = $2",
                          PARAMETERS(tenant_of(request), SQL_INTEGER(cursor)), found, err);
}

/* `found` holds the finish record whose result changes hands. */
static int record_change(struct ledger *ledger, const char *kind, const struct rows *found,
                         const char *ticket, struct error *err)
{
    struct record finish = record_from_row(rows_at(found, 0));
    struct record change = {.kind = kind, .job = finish.job, .number = finish.position, .label = ticket};

    return chain_append(&ledger->chain, &change, NULL, NULL, 0, err);
}

int outbox_claim(struct ledger *ledger, const struct message *request, struct answer *answer,
                 struct error *err)
{
    static const char *const take_oldest[DIALECT_COUNT] = {
        [DIALECT_SQLITE] = TAKE_OLDEST(""),
        [DIALECT_POSTGRES] = TAKE_OLDEST(" FOR UPDATE SKIP LOCKED"),
    };
    struct database *db = ledger->chain.db;
    const char *ticket = json_get_string(request->header, "ticket");
    AUTO_ROWS struct rows found = {0};
    int64_t cursor;

    if (database_integer(
            db, "SELECT number FROM records WHERE kind = 'claim' AND label = $1 AND " SCHEMA_LABELLED(""),
            PARAMETERS(SQL_STRING(ticket)), &cursor, err) < 0)
        return -1;

    bool repeated = cursor != 0;
    if (!repeated && database_integer(db, take_oldest[db->driver->dialect], PARAMETERS(tenant_of(request)),
                                      &cursor, err) < 0)
        return -1;
    if (cursor != 0 && find_pushed(db, request, cursor, &found, err) < 0)
        return -1;
    if (!repeated && found.count > 0 && record_change(ledger, "claim", &found, ticket, err) < 0)
        return -1;
    return answer_with(db, "claimed", request, &found, answer, err);
}

int outbox_unclaim(struct ledger *ledger, const struct message *request, struct answer *answer,
                   struct error *err)
{
    struct database *db = ledger->chain.db;
    int64_t cursor = json_get_integer(request->header, "cursor");
    AUTO_ROWS struct rows found = {0};
    int64_t added;

    (void)answer;
    if (find_pushed(db, request, cursor, &found, err) < 0)
        return -1;
    if (found.count == 0)
        return 0;
    if (database_integer(
            db, "INSERT INTO outbox (tenant, record) VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING record",
            PARAMETERS(tenant_of(request), SQL_INTEGER(cursor)), &added, err) < 0)
        return -1;
    return added ? record_change(ledger, "unclaim", &found, "", err) : 0;
}

int outbox_next(struct ledger *ledger, const struct message *request, struct answer *answer,
                struct error *err)
{
    const char *user = json_string_value(json_object_get(request->header, "user"));
    const struct value values[] = {
        tenant_of(request),
        SQL_INTEGER(json_get_integer(request->header, "cursor")),
        SQL_STRING(user ? user : ""),
    };
    struct parameters parameters = {values, COUNT_OF(values) - 1};
    const char *sql = SELECT_PUSHED FIRST_AFTER_CURSOR;
    AUTO_ROWS struct rows found = {0};

    if (user) {
        parameters.count++;
        sql = user[0] ? SELECT_PUSHED " AND username = $3 AND username <> ''" FIRST_AFTER_CURSOR
                      : SELECT_PUSHED " AND username = $3" FIRST_AFTER_CURSOR;
    }
    if (database_query(ledger->chain.db, sql, parameters, &found, err) < 0)
        return -1;
    return answer_with(ledger->chain.db, "next", request, &found, answer, err);
}
