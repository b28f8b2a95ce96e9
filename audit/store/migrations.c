#include "audit/store/migrations.h"

#include <errno.h>
#include <inttypes.h>

#define RECORDS_TABLE(INTEGER, TEXT, BLOB)                                                  \
    "CREATE TABLE records (position " INTEGER " PRIMARY KEY, writer " TEXT " NOT NULL,"     \
    " sequence " INTEGER " NOT NULL, time_us " INTEGER " NOT NULL, kind " TEXT " NOT NULL," \
    " job " INTEGER " NOT NULL, number " INTEGER " NOT NULL, tenant " TEXT " NOT NULL,"     \
    " username " TEXT " NOT NULL, id " TEXT " NOT NULL, pushed " INTEGER " NOT NULL,"       \
    " label " TEXT " NOT NULL, details " TEXT " NOT NULL, body_digest " BLOB " NOT NULL,"   \
    " previous " BLOB " NOT NULL, hash " BLOB " NOT NULL)"

#define DEFERRED_TABLE(KEY, TEXT, BLOB)                                                            \
    "CREATE TABLE deferred (position " KEY ", writer " TEXT " NOT NULL, tenant " TEXT " NOT NULL," \
    " ticket " TEXT " NOT NULL UNIQUE, content " BLOB " NOT NULL, attachments " BLOB " NOT NULL)"

/* One statement. Steps are only ever added, at the end: a released version's never change. */
struct migration_step {
    int64_t version;          /* the version that it helps to make */
    const char *sql;          /* NULL where only PostgreSQL needs something */
    const char *postgres_sql; /* where PostgreSQL needs other words */
};

/*
 * Each index that a record enters is one more page in its commit, so all are partial: a plain job enters
 * three when it is admitted and one when it ends. A query must repeat an index's condition to be able to use
 * it.
 */
static const struct migration_step steps[] = {
    {1, "CREATE TABLE format (version BIGINT NOT NULL)", NULL},
    {1, "INSERT INTO format VALUES (0)", NULL},
    {1, RECORDS_TABLE("INTEGER", "TEXT", "BLOB"), RECORDS_TABLE("BIGINT", "TEXT COLLATE \"C\"", "BYTEA")},
    {1, "CREATE UNIQUE INDEX by_id ON records (id, tenant, username, number) WHERE kind = 'admit'", NULL},
    {1, "CREATE INDEX by_time ON records (time_us, position) WHERE kind = 'admit'", NULL},
    {1, "CREATE INDEX by_tenant ON records (tenant, position) WHERE kind = 'admit'", NULL},
    {1, "CREATE INDEX by_user ON records (username, position) WHERE kind = 'admit' AND username <> ''", NULL},
    {1, "CREATE INDEX by_job ON records (job, kind, number) WHERE job > 0", NULL},
    {1, "CREATE INDEX by_label ON records (kind, label, job) WHERE " IS_LABELLED(""), NULL},
    {1, "CREATE INDEX pushed_by_tenant ON records (tenant, position) WHERE kind = 'finish' AND pushed = 1",
     NULL},
    {1,
     "CREATE INDEX pushed_by_user ON records (tenant, username, position)"
     " WHERE kind = 'finish' AND pushed = 1 AND username <> ''",
     NULL},
    {1,
     "CREATE TABLE bodies (position INTEGER PRIMARY KEY, content BLOB NOT NULL, attachments BLOB NOT NULL)",
     "CREATE TABLE bodies (position BIGINT PRIMARY KEY, content BYTEA NOT NULL, attachments BYTEA NOT NULL)"},
    {1,
     "CREATE TABLE unfinished (ticket TEXT PRIMARY KEY, job INTEGER NOT NULL, instance TEXT NOT NULL)"
     " WITHOUT ROWID",
     "CREATE TABLE unfinished (ticket TEXT COLLATE \"C\" PRIMARY KEY, job BIGINT NOT NULL,"
     " instance TEXT NOT NULL)"},
    {1, "CREATE TABLE outbox (tenant TEXT, record INTEGER, PRIMARY KEY (tenant, record)) WITHOUT ROWID",
     "CREATE TABLE outbox (tenant TEXT COLLATE \"C\", record BIGINT, PRIMARY KEY (tenant, record))"},
    {1, NULL, "CREATE SEQUENCE positions"},
    {1, NULL, "CREATE INDEX by_writer ON records (writer, position)"},
    {1, NULL, "CREATE UNIQUE INDEX one_chain_per_writer ON records (sequence, writer)"},
    {1, NULL, "CREATE TABLE request_key (single BOOLEAN PRIMARY KEY DEFAULT TRUE, secret BYTEA NOT NULL)"},
    /* A position is never used twice, so a `forget` that is repeated cannot hit another job. */
    {2, DEFERRED_TABLE("INTEGER PRIMARY KEY AUTOINCREMENT", "TEXT", "BLOB"),
     DEFERRED_TABLE("BIGINT PRIMARY KEY DEFAULT nextval('positions')", "TEXT COLLATE \"C\"", "BYTEA")},
    {2, "CREATE INDEX deferred_by_tenant ON deferred (writer, tenant, position)", NULL},
};

#define LATEST_VERSION (steps[COUNT_OF(steps) - 1].version)

/* 0 for an empty database. */
static int read_version(struct database *db, int64_t *version, struct error *err)
{
    static const char *const has_format[DIALECT_COUNT] = {
        [DIALECT_SQLITE] = "SELECT count(*) FROM sqlite_master WHERE name = 'format'",
        [DIALECT_POSTGRES] = "SELECT count(*) FROM pg_tables"
                             " WHERE tablename = 'format' AND schemaname = ANY (current_schemas(false))",
    };

    if (database_integer(db, has_format[db->driver->dialect], NO_PARAMETERS, version, err) < 0)
        return -1;
    if (*version > 0 && database_integer(db, "SELECT version FROM format", NO_PARAMETERS, version, err) < 0)
        return -1;
    if (*version > LATEST_VERSION)
        return error_set(err,
                         "the audit log has format %" PRId64 ", and this release knows formats up to %" PRId64
                         " (upgrade lockgate)",
                         *version, LATEST_VERSION);
    return 0;
}

static int apply_steps(struct database *db, struct error *err)
{
    bool postgres = db->driver->dialect == DIALECT_POSTGRES;
    int64_t version;

    /* Several services may start at once. */
    if (postgres && database_execute(db, "SELECT pg_advisory_xact_lock(hashtext('lockgate schema'))",
                                     NO_PARAMETERS, err) < 0)
        return -1;
    if (read_version(db, &version, err) < 0)
        return -1;
    if (version == LATEST_VERSION)
        return 0;
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        const struct migration_step *step = &steps[i];
        const char *sql = postgres && step->postgres_sql ? step->postgres_sql : step->sql;

        if (step->version > version && sql && database_execute(db, sql, NO_PARAMETERS, err) < 0)
            return error_prefix(err, "bring the audit log to format %" PRId64, step->version);
    }
    return database_execute(db, "UPDATE format SET version = $1", PARAMETERS(SQL_INTEGER(LATEST_VERSION)),
                            err);
}

int migrations_apply(struct database *db, struct error *err)
{
    if (db->driver->begin(db, err) < 0 || apply_steps(db, err) < 0 ||
        database_execute_now(db, "COMMIT", NO_PARAMETERS, err) < 0) {
        db->driver->rollback(db);
        return -1;
    }
    return 0;
}

int migrations_check_format(struct database *db, struct error *err)
{
    int64_t version;

    if (read_version(db, &version, err) < 0)
        return -1;
    return version > 0 ? 0 : error_numbered(err, ENOENT, "the database holds no audit log");
}
