/*
 * Nothing here depends on a server session outliving a transaction, since through a pooler it does not. Where
 * the session is known to be ours alone, the settings are made once and plans are kept, which is quicker.
 */
#include "audit/store/postgres.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "audit/store/migrations.h"
#include "audit/store/postgres_failover.h"
#include "audit/store/postgres_login.h"
#include "audit/store/postgres_name.h"
#include "common/clock.h"
#include "common/log.h"

enum {
    /* The writer must be back in time to answer a ping. Longer than lock_timeout, whose error says more. */
    WRITER_PATIENCE_MS = 4000,
    MIN_RECONNECT_PAUSE_US = 100 * US_PER_MS
};

/* $1 is 1 for a setting that ends with the transaction. NULL stands for the value that the operator
 * configured. */
#define SET(name, value) "set_config('" name "', " value ", $1 = 1)"

/* clang-format off */
static const char *const writer_settings[] = {
    /* Recorded first, whatever the server's default or another client of a pool says. Stronger settings stay. */
    "SELECT " SET("synchronous_commit", "NULL") " WHERE current_setting('synchronous_commit') IN ('off', 'local')",
    "SELECT " SET("synchronous_commit", "'on'") " WHERE current_setting('synchronous_commit') = 'off'",
    "SELECT " SET("default_transaction_isolation", "'read committed'")
    /* A writer that is cut off must not keep locks that the others wait for. */
    ", " SET("idle_in_transaction_session_timeout", "'5s'")
    ", " SET("lock_timeout", "'3s'")
    /* Plans are kept, and some are made while the tables are still empty. */
    ", " SET("enable_seqscan", "'off'")
    ", " SET("enable_bitmapscan", "'off'")
    ", " SET("jit", "'off'"),
    NULL,
};
static const char *const reader_settings[] = {
    "SELECT " SET("default_transaction_read_only", "'on'")
    ", set_config('transaction_read_only', 'on', true)"
    ", " SET("jit", "'off'"),
    NULL,
};
/* clang-format on */

struct postgres {
    struct database base;
    struct postgres_login login;
    struct postgres_session session;
    struct postgres_session name_holder; /* only for a writer that is pooled */
    struct postgres_name name;           /* its writer is NULL for a reader */
    bool pooled;
    bool on_primary;
    int64_t format; /* the log's, when the writer started */
    struct error connect_failure;
    int64_t next_attempt_us;
};

static void disconnect(struct postgres *db)
{
    postgres_session_close(&db->session);
    postgres_session_close(&db->name_holder);
    db->on_primary = false;
}

static int queue_settings(struct postgres *db, struct error *err)
{
    for (const char *const *sql = db->name.writer ? writer_settings : reader_settings; *sql; sql++)
        if (postgres_session_run(&db->session, *sql, PARAMETERS(SQL_INTEGER(db->pooled)), NULL, err) < 0)
            return -1;
    return 0;
}

/* Another client of the pool may have left its server session read-only. The operator's setting still counts.
 */
static int queue_access_mode(struct postgres_session *session, struct error *err)
{
    if (postgres_session_run(session, "SET LOCAL transaction_read_only = off", NO_PARAMETERS, NULL, err) < 0)
        return -1;
    return postgres_session_run(session,
                                "SELECT set_config('transaction_read_only', "
                                "set_config('default_transaction_read_only', NULL, true), true)",
                                NO_PARAMETERS, NULL, err);
}

static int begin_transaction(struct postgres *db, struct error *err)
{
    if (postgres_session_begin(&db->session, err) < 0)
        return -1;
    if (!db->pooled)
        return 0;
    if (queue_access_mode(&db->session, err) == 0 && queue_settings(db, err) == 0 &&
        postgres_name_check(&db->name, &db->session, err) == 0)
        return 0;
    disconnect(db); /* the pooler may lead to another server by now */
    return -1;
}

static void rollback(struct database *base)
{
    struct postgres *db = (struct postgres *)base;
    AUTO_ROWS struct rows none = {0};

    /* If a queued statement fails first, this one is skipped. Closing rolls back too. */
    if (postgres_session_run(&db->session, "ROLLBACK", NO_PARAMETERS, &none, IGNORE_ERROR) < 0)
        disconnect(db);
}

static int run(struct database *base, const char *sql, struct parameters parameters, struct rows *rows,
               struct error *err)
{
    struct postgres *db = (struct postgres *)base;
    struct postgres_session *session = &db->session;
    AUTO_ROWS struct rows none = {0};

    if (!db->pooled || session->in_transaction)
        return postgres_session_run(session, sql, parameters, rows, err);
    /* Statements that travel together are one transaction. */
    if (!db->name.writer)
        return queue_settings(db, err) < 0 ? -1 : postgres_session_run(session, sql, parameters, rows, err);
    if (begin_transaction(db, err) == 0 && postgres_session_run(session, sql, parameters, rows, err) == 0 &&
        postgres_session_run(session, "COMMIT", NO_PARAMETERS, &none, err) == 0)
        return 0;
    rollback(base);
    return -1;
}

static int check_server(struct postgres *db, struct error *err)
{
    if (postgres_session_is_pooled(&db->session, &db->pooled, err) < 0 ||
        postgres_check_primary(&db->session, err) < 0)
        return -1;
    return db->pooled ? postgres_login_again(&db->login, &db->name_holder, err) : 0;
}

/* Starts with the session that is open, if one is. Past the deadline, the other hosts wait for the next call.
 */
static int find_primary(struct postgres *db, int64_t deadline_us, struct error *err)
{
    db->session.patience_ms = db->name_holder.patience_ms = WRITER_PATIENCE_MS;
    for (size_t left = postgres_login_host_count(&db->login); left > 0; left--) {
        if (!db->session.connection && postgres_login_again(&db->login, &db->session, err) < 0)
            return -1;
        db->on_primary = check_server(db, err) == 0;
        if (db->on_primary)
            return 0;
        disconnect(db);
        postgres_login_next_host(&db->login);
        if (clock_monotonic_us() > deadline_us)
            break;
    }
    return -1;
}

/* For a session that is ours alone. */
static int set_up_session(struct postgres *db, struct error *err)
{
    return queue_settings(db, err) < 0 ? -1 : database_execute_now(&db->base, "SELECT 1", NO_PARAMETERS, err);
}

static int start_writing(struct postgres *db, struct error *err)
{
    if (db->pooled) {
        if (postgres_name_hold(&db->name, &db->name_holder, true, err) < 0)
            return -1;
        if (database_execute_now(&db->base, "SELECT 1", NO_PARAMETERS, err) < 0)
            return error_prefix(err, "a writer needs two of the pool's server connections at once");
        return 0;
    }
    if (set_up_session(db, err) < 0 || postgres_name_hold(&db->name, &db->session, false, err) < 0)
        return -1;
    db->session.prepares = true;
    return 0;
}

static int advance_positions(struct postgres *db, struct error *err)
{
    int64_t timeline = 1;

    /* Some servers that speak PostgreSQL's protocol have no WAL files. */
    if (postgres_read_timeline(&db->base, &timeline, err) < 0) {
        if (!db->session.connection)
            return -1;
        log_warning("cannot read the timeline, so a cursor may skip results after a failover: %s",
                    err->message);
    }
    return postgres_advance_positions(&db->base, timeline, err);
}

/* A replica may have been promoted before it got the tables. A new process makes them, however long that
 * takes. */
static int catch_up(struct postgres *db, struct error *err)
{
    int64_t format = 0;

    if (postgres_await_standbys(&db->base, &format, err) < 0 &&
        strcmp(db->session.sqlstate, SQLSTATE_UNDEFINED_TABLE) != 0)
        return -1;
    if (format >= db->format)
        return advance_positions(db, err);
    db->base.locked_out = true;
    return error_set(err, "PostgreSQL: the server lacks the tables that the log had");
}

static int connect_again(struct postgres *db, int64_t deadline_us, struct error *err)
{
    disconnect(db);
    if (find_primary(db, deadline_us, err) < 0) {
        db->base.locked_out = db->login.locked_out;
        return -1;
    }
    if (start_writing(db, err) == 0 && catch_up(db, err) == 0)
        return 0;
    disconnect(db);
    /* A primary whose synchronous standby was promoted still answers, but commits nothing. */
    postgres_login_next_host(&db->login);
    return -1;
}

/* Attempts block, so they get at most half of the time. In between, the last failure is the answer. */
static int reconnect(struct postgres *db, struct error *err)
{
    int64_t started_us = clock_monotonic_us();

    if (started_us >= db->next_attempt_us) {
        if (connect_again(db, started_us + (int64_t)WRITER_PATIENCE_MS * US_PER_MS, &db->connect_failure) ==
            0)
            return 0;

        int64_t now_us = clock_monotonic_us();
        db->next_attempt_us = now_us + MAX(now_us - started_us, MIN_RECONNECT_PAUSE_US);
    }
    *err = db->connect_failure;
    return -1;
}

static int begin(struct database *base, struct error *err)
{
    struct postgres *db = (struct postgres *)base;

    if (!db->session.connection && reconnect(db, err) < 0)
        return -1;
    return begin_transaction(db, err);
}

static void close_database(struct database *base)
{
    struct postgres *db = (struct postgres *)base;

    disconnect(db);
    arena_release(&db->login.memory);
    free(db);
}

static const struct driver driver = {
    .dialect = DIALECT_POSTGRES,
    .begin = begin,
    .run = run,
    .rollback = rollback,
    .close = close_database,
};

static int log_in(struct postgres *db, bool leaves_root, struct error *err)
{
    if (libpq_load(&db->session.pq, err) < 0 || postgres_login_first(&db->login, &db->session, err) < 0)
        return -1;
    db->name_holder.pq = db->session.pq;
    if (!leaves_root)
        return 0;
    /* Any further login may need root's rights too. */
    if (find_primary(db, INT64_MAX, err) < 0)
        return -1;
    postgres_login_leave_root(&db->login);
    return 0;
}

struct database *postgres_log_in(const char *conninfo, bool leaves_root, struct error *err)
{
    struct postgres *db = xcalloc(1, sizeof(*db));

    db->base.driver = &driver;
    db->login.conninfo = conninfo;
    if (log_in(db, leaves_root, err) == 0)
        return &db->base;
    close_database(&db->base);
    return NULL;
}

static int start_reader(struct postgres *db, struct error *err)
{
    if (postgres_session_is_pooled(&db->session, &db->pooled, err) < 0)
        return -1;
    return db->pooled ? 0 : set_up_session(db, err);
}

static int start_writer(struct postgres *db, struct error *err)
{
    if ((!db->on_primary && find_primary(db, INT64_MAX, err) < 0) || start_writing(db, err) < 0)
        return -1;
    db->session.patience_ms = 0; /* a migration may take long */
    if (migrations_apply(&db->base, err) < 0)
        return -1;
    db->session.patience_ms = WRITER_PATIENCE_MS;
    if (database_integer(&db->base, "SELECT version FROM format", NO_PARAMETERS, &db->format, err) < 0)
        return -1;
    return advance_positions(db, err);
}

int postgres_start(struct database *base, const char *writer, struct error *err)
{
    struct postgres *db = (struct postgres *)base;

    if (!writer)
        return start_reader(db, err);
    db->name = postgres_name_make(writer);
    return start_writer(db, err);
}

const struct texts *postgres_find_client_files(struct database *db)
{
    return postgres_login_find_files(&((struct postgres *)db)->login);
}

bool postgres_may_use_socket_file(const struct database *db)
{
    const struct postgres_server *server = &((const struct postgres *)db)->login.server;
    /* In a list, an empty entry stands for libpq's own folder. */
    AUTO_FREE char *hosts = xasprintf(",%s,", server->host ? server->host : "");

    return strpbrk(hosts, "/@") || strstr(hosts, ",,");
}
