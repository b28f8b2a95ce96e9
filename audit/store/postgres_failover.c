#include "audit/store/postgres_failover.h"

/* More than a log ever holds, and small enough that 9,000 failovers stay exact in a client's double. */
#define POSITIONS_PER_TIMELINE INT64_C(1000000000000)

/*
 * libpq's target_session_attrs goes by what is said at login, and PgBouncer repeats there what its first
 * server once said. reset_val leaves out a SET by another client of a pool.
 */
int postgres_check_primary(struct postgres_session *session, struct error *err)
{
    AUTO_ROWS struct rows writable = {0};

    if (postgres_session_run(session,
                             "SELECT 1 FROM pg_settings WHERE name = 'default_transaction_read_only'"
                             " AND reset_val = 'off' AND NOT pg_is_in_recovery()",
                             NO_PARAMETERS, &writable, err) < 0)
        return -1;
    if (writable.count == 0)
        return error_set(err, "PostgreSQL: the server is a standby, or read-only (name the primary among the "
                              "hosts of audit.postgres)");
    return 0;
}

/* A WAL file's name starts with it. */
int postgres_read_timeline(struct database *db, int64_t *timeline, struct error *err)
{
    return database_integer(
        db, "SELECT CAST(CAST('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8) AS BIT(32)) AS BIGINT)",
        NO_PARAMETERS, timeline, err);
}

/* Logical replication has no timelines and copies no sequence, so the records count too. */
int postgres_advance_positions(struct database *db, int64_t timeline, struct error *err)
{
    int64_t floor = 0;

    if (__builtin_mul_overflow(timeline - 1, POSITIONS_PER_TIMELINE, &floor))
        return error_set(err, "PostgreSQL: the server's timeline is too high");
    /* Under the lock, so that no writer sets the sequence back after another has begun to use it. */
    if (db->driver->begin(db, err) < 0 ||
        database_execute(db, "SELECT pg_advisory_xact_lock(hashtext('lockgate positions'))", NO_PARAMETERS,
                         err) < 0 ||
        database_execute(db,
                         "SELECT setval('positions', used) FROM (SELECT greatest(max(position), $1) AS used"
                         " FROM records) r WHERE used > coalesce(pg_sequence_last_value('positions'), 0)",
                         PARAMETERS(SQL_INTEGER(floor)), err) < 0)
        return -1;
    return database_execute_now(db, "COMMIT", NO_PARAMETERS, err);
}

/* Only a commit that has changed a row waits. */
int postgres_await_standbys(struct database *db, int64_t *format, struct error *err)
{
    return database_integer(db,
                            "UPDATE request_key SET secret = secret RETURNING (SELECT version FROM format)",
                            NO_PARAMETERS, format, err);
}

/* A row lock is written to the WAL like a change, and this weakest one holds up no other writer. */
int postgres_await_standbys_at_commit(struct database *db, struct error *err)
{
    return database_execute(db, "SELECT 1 FROM request_key FOR KEY SHARE", NO_PARAMETERS, err);
}
