#include "audit/store/postgres.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "audit/store/migrations.h"
#include "audit/store/postgres_session.h"
#include "common/clock.h"

enum {
    /* The writer must be back in time to answer a ping. Longer than lock_timeout, whose error says more. */
    WRITER_PATIENCE_MS = 4000,
    MIN_RECONNECT_PAUSE_US = 100 * US_PER_MS
};

static const char *const writer_setup[] = {
    /* Recorded first, whatever the server's default. Stronger settings stay. */
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = "
    "'off'",
    /* Each statement must see what other writers have committed. */
    "SET default_transaction_isolation = 'read committed'",
    /* A writer that is cut off must not keep its name, nor locks that the others wait for. */
    "SET idle_in_transaction_session_timeout = '5s'",
    "SET tcp_keepalives_idle = 5",
    "SET tcp_keepalives_interval = 2",
    "SET tcp_keepalives_count = 3",
    "SET tcp_user_timeout = '11s'",
    "SET lock_timeout = '3s'",
    /* Plans are kept, and some are made while the tables are still empty. */
    "SET enable_seqscan = off",
    "SET enable_bitmapscan = off",
    "SET jit = off",
    NULL,
};
static const char *const reader_setup[] = {"SET default_transaction_read_only = on", "SET jit = off", NULL};

#define BACKEND_IDENTITY "pid || ' ' || extract(epoch FROM backend_start)"

struct postgres {
    struct database base;
    struct postgres_session session;
    const char *conninfo;
    const char *writer;
    bool left_root;
    struct postgres_server server; /* as the first connection found it */
    struct texts client_files;
    size_t first_file_count; /* of those, before any were out of reach */
    struct arena memory;
    char *backend; /* the server process that last held the writer's name */
    struct error connect_failure;
    int64_t next_attempt_us;
};

static int run(struct database *base, const char *sql, struct parameters parameters, struct rows *rows,
               struct error *err)
{
    return postgres_session_run(&((struct postgres *)base)->session, sql, parameters, rows, err);
}

/*
 * The lock lasts as long as the server process. So once it is ours, a commit that was under way when the last
 * connection broke has either taken effect or never will.
 */
static int hold_name(struct postgres *db, struct error *err)
{
    AUTO_ROWS struct rows rows = {0};

    /* After a partition the server may not know yet that the last connection is dead. */
    if (db->backend &&
        database_execute_now(&db->base,
                             "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE " BACKEND_IDENTITY
                             " = $1",
                             PARAMETERS(SQL_STRING(db->backend)), err) < 0)
        return -1;
    if (database_execute_now(
            &db->base,
            "SELECT pg_advisory_lock(hashtextextended(concat(current_schema(), ' writer ', $1), 0))",
            PARAMETERS(SQL_STRING(db->writer)), err) < 0)
        return db->session.connection
                   ? error_set(err, "another lockgate is writing as \"%s\" (give each its own audit.writer)",
                               db->writer)
                   : -1;
    if (database_query(&db->base,
                       "SELECT " BACKEND_IDENTITY " FROM pg_stat_activity WHERE pid = pg_backend_pid()",
                       NO_PARAMETERS, &rows, err) < 0)
        return -1;
    free(db->backend);
    db->backend = rows.count > 0 ? xmemdup(rows_at(&rows, 0)->bytes) : NULL;
    return 0;
}

static int start_session(struct postgres *db, struct error *err)
{
    db->session.prepares = false;
    for (const char *const *sql = db->writer ? writer_setup : reader_setup; *sql; sql++)
        if (run(&db->base, *sql, NO_PARAMETERS, NULL, err) < 0)
            return -1;
    if (database_execute_now(&db->base, "SELECT 1", NO_PARAMETERS, err) < 0 ||
        (db->writer && hold_name(db, err) < 0))
        return -1;
    db->session.prepares = db->writer != NULL;
    return 0;
}

/* libpq would do without such a file, and then, with sslmode=require, not check the server's certificate. */
static bool lacks_a_file(const struct postgres *db)
{
    return db->client_files.count < db->first_file_count;
}

static int log_in_again(struct postgres *db, struct error *err)
{
    if (!db->left_root)
        return postgres_session_open(&db->session, db->conninfo, err);
    if (!lacks_a_file(db) && postgres_session_open(&db->session, db->conninfo, err) == 0)
        return 0;
    if (!postgres_session_ping(&db->session, &db->server))
        return lacks_a_file(db) ? error_set(err, "PostgreSQL: the server does not answer") : -1;
    /* It may have come up only just now. */
    if (!lacks_a_file(db) && postgres_session_open(&db->session, db->conninfo, err) == 0)
        return 0;
    db->base.locked_out = true;
    return error_set(err, "PostgreSQL: logging in again takes the rights that the role starts with");
}

/* Attempts block, so they get at most half of the time. In between, the last failure is the answer. */
static int reconnect(struct postgres *db, struct error *err)
{
    int64_t started_us = clock_monotonic_us();

    if (started_us >= db->next_attempt_us) {
        if (log_in_again(db, &db->connect_failure) == 0 && start_session(db, &db->connect_failure) == 0)
            return 0;
        postgres_session_close(&db->session);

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
    return run(base, "BEGIN", NO_PARAMETERS, NULL, err);
}

static void rollback(struct database *base)
{
    /* If a queued statement fails first, this one is skipped. Closing rolls back too. */
    if (database_execute_now(base, "ROLLBACK", NO_PARAMETERS, IGNORE_ERROR) < 0)
        postgres_session_close(&((struct postgres *)base)->session);
}

static void close_database(struct database *base)
{
    struct postgres *db = (struct postgres *)base;

    postgres_session_close(&db->session);
    free(db->backend);
    arena_release(&db->memory);
    free(db);
}

static const struct driver driver = {
    .dialect = DIALECT_POSTGRES,
    .begin = begin,
    .run = run,
    .rollback = rollback,
    .close = close_database,
};

static void note_file(struct postgres *db, const char *path)
{
    if (access(path, R_OK) == 0)
        *ARENA_APPEND(&db->memory, &db->client_files) = path;
}

static void note_client_files(struct postgres *db)
{
    static const char *const options[] = {"passfile",    "sslcert", "sslkey",
                                          "sslrootcert", "sslcrl",  "sslcrldir"};
    static const char *const in_home[] = {".pgpass", ".postgresql", ".pg_service.conf"};
    const struct passwd *account = getpwuid(geteuid());
    const char *const homes[] = {getenv("HOME"), account ? account->pw_dir : NULL};

    for (size_t i = 0; i < COUNT_OF(options); i++) {
        const char *path = postgres_session_option(&db->session, options[i], &db->memory);

        if (path && path[0] == '/')
            note_file(db, path);
    }
    for (size_t i = 0; i < COUNT_OF(homes); i++)
        for (size_t j = 0; homes[i] && j < COUNT_OF(in_home); j++)
            note_file(db, arena_printf(&db->memory, "%s/%s", homes[i], in_home[j]));
    db->first_file_count = db->client_files.count;
}

struct database *postgres_log_in(const char *conninfo, bool leaves_root, struct error *err)
{
    struct postgres *db = xcalloc(1, sizeof(*db));

    db->base.driver = &driver;
    db->conninfo = conninfo;
    db->left_root = leaves_root;
    if (libpq_load(&db->session.pq, err) < 0 || postgres_session_open(&db->session, conninfo, err) < 0) {
        close_database(&db->base);
        return NULL;
    }
    db->server = postgres_session_server(&db->session, &db->memory);
    note_client_files(db);
    /* Where the connection string names no user, libpq takes the account's name, and a role's user has none.
     */
    if (leaves_root && db->server.user)
        setenv("PGUSER", db->server.user, true);
    return &db->base;
}

int postgres_start(struct database *base, const char *writer, struct error *err)
{
    struct postgres *db = (struct postgres *)base;

    db->writer = writer;
    if (start_session(db, err) < 0 || (writer && migrations_apply(base, err) < 0))
        return -1;
    db->session.patience_ms = writer ? WRITER_PATIENCE_MS : 0; /* only now: a migration may take long */
    return 0;
}

const struct texts *postgres_find_client_files(struct database *base)
{
    struct postgres *db = (struct postgres *)base;
    const char *home = getenv("HOME");
    size_t kept = 0;

    FOR_EACH (file, db->client_files)
        if (access(*file, R_OK) == 0)
            db->client_files.items[kept++] = *file;
    db->client_files.count = kept;
    /* libpq gives up on TLS if it may not look for a client's certificate there. */
    if (db->left_root && home && access(home, X_OK) < 0)
        setenv("HOME", "/nonexistent", true);
    return &db->client_files;
}

bool postgres_may_use_socket_file(const struct database *db)
{
    const struct postgres_server *server = &((const struct postgres *)db)->server;
    /* In a list, an empty entry stands for libpq's own folder. */
    AUTO_FREE char *hosts = xasprintf(",%s,", server->host ? server->host : "");

    return strpbrk(hosts, "/@") || strstr(hosts, ",,");
}
