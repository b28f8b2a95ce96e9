#include "audit/store/postgres_session.h"

#include <dlfcn.h>
#include <endian.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#define REQUIREMENT "an audit log in PostgreSQL needs libpq 14 or later (the package libpq5)"
#define SQLSTATE_READ_ONLY "25006"

enum {
    MAX_PARAMETERS = 16,
    BINARY_FORMAT = 1
};

/* Fixed for ever in PostgreSQL's catalog. */
enum {
    OID_BYTEA = 17,
    OID_BIGINT = 20,
    OID_TEXT = 25
};

struct encoded {
    int count;
    Oid types[MAX_PARAMETERS];
    const char *values[MAX_PARAMETERS];
    int lengths[MAX_PARAMETERS];
    int formats[MAX_PARAMETERS];
    uint64_t integers[MAX_PARAMETERS];
};

int libpq_load(struct libpq *pq, struct error *err)
{
    void *library = dlopen("libpq.so.5", RTLD_NOW | RTLD_LOCAL);

    if (!library)
        return error_set(err, REQUIREMENT ": %s", dlerror());
#define LIBPQ_RESOLVE(name)                                      \
    pq->name = (__typeof__(pq->name))dlsym(library, "PQ" #name); \
    if (!pq->name)                                               \
        return error_set(err, REQUIREMENT ": %s", dlerror());
    LIBPQ_FUNCTIONS(LIBPQ_RESOLVE)
#undef LIBPQ_RESOLVE
    return 0;
}

void postgres_session_close(struct postgres_session *session)
{
    if (session->connection)
        session->pq.finish(session->connection);
    session->connection = NULL;
    session->in_transaction = false;
    session->prepares = false;
    session->prepared_count = 0;
    table_clear(&session->prepared);
    arena_release(&session->memory);
}

/* Closes the session. `why` is NULL for libpq's own reason. */
static int lose(struct postgres_session *session, const char *why, struct error *err)
{
    if (!why)
        why = session->pq.errorMessage(session->connection);
    error_format(err, 0, "PostgreSQL: %.*s", (int)strcspn(why, "\n"), why);
    session->sqlstate[0] = '\0';
    postgres_session_close(session);
    return -1;
}

/* libpq would print them in the middle of the service's log. Whatever matters also fails a statement. */
static void ignore_notice(void *context, const char *message)
{
    (void)context;
    (void)message;
}

int postgres_session_open(struct postgres_session *session, const char *conninfo,
                          const struct postgres_server *server, struct error *err)
{
    /* The connection string can change those that come before it. libpq skips a value that is NULL. */
    const char *const options[][2] = {
        {"connect_timeout", "2"},
        /* A reader has no time limit, so only these tell it of a server that has vanished. */
        {"keepalives_idle", "5"},
        {"keepalives_interval", "2"},
        {"keepalives_count", "3"},
        {"fallback_application_name", "lockgate"},
        {"dbname", conninfo},
        {"client_encoding", "UTF8"},
        {"host", server->host},
        {"hostaddr", server->hostaddr},
        {"port", server->port},
        {"target_session_attrs", server->target_session_attrs},
    };
    const char *keys[COUNT_OF(options) + 1] = {0};
    const char *values[COUNT_OF(options) + 1] = {0};
    const struct libpq *pq = &session->pq;

    for (size_t i = 0; i < COUNT_OF(options); i++) {
        keys[i] = options[i][0];
        values[i] = options[i][1];
    }
    session->connection = pq->connectdbParams(keys, values, true);
    if (pq->status(session->connection) != CONNECTION_OK ||
        pq->setnonblocking(session->connection, true) != 0 || !pq->enterPipelineMode(session->connection))
        return lose(session, NULL, err);
    pq->setNoticeProcessor(session->connection, ignore_notice, NULL);
    return 0;
}

char *postgres_session_option(const struct postgres_session *session, const char *name, struct arena *memory)
{
    PQconninfoOption *options = session->pq.conninfo(session->connection);
    char *value = NULL;

    for (const PQconninfoOption *option = options; option && option->keyword; option++)
        if (option->val && strcmp(option->keyword, name) == 0)
            value = arena_printf(memory, "%s", option->val);
    session->pq.conninfoFree(options);
    return value;
}

struct postgres_server postgres_session_server(const struct postgres_session *session, struct arena *memory)
{
    return (struct postgres_server){
        .host = postgres_session_option(session, "host", memory),
        .hostaddr = postgres_session_option(session, "hostaddr", memory),
        .port = postgres_session_option(session, "port", memory),
        .user = postgres_session_option(session, "user", memory),
        .dbname = postgres_session_option(session, "dbname", memory),
    };
}

/* Without TLS, so with a password of its own in place of the environment's. A refusal counts as an answer. */
bool postgres_session_ping(const struct postgres_session *session, const struct postgres_server *server)
{
    const char *const keys[] = {
        "host",       "hostaddr",        "port", "user", "dbname", "password", "sslmode",
        "gssencmode", "connect_timeout", NULL};
    const char *const values[] = {server->host, server->hostaddr, server->port, server->user, server->dbname,
                                  "-",          "disable",        "disable",    "2",          NULL};
    PGPing answer = session->pq.pingParams(keys, values, false);

    /* If libpq cannot even try, waiting would not help. */
    return answer == PQPING_OK || answer == PQPING_NO_ATTEMPT;
}

static int await_result(struct postgres_session *session, struct error *err)
{
    const struct libpq *pq = &session->pq;

    for (;;) {
        int unsent = pq->flush(session->connection);

        if (unsent < 0 || pq->status(session->connection) != CONNECTION_OK)
            return lose(session, NULL, err);
        if (!pq->isBusy(session->connection))
            return 0;

        struct pollfd socket = {pq->socket(session->connection), unsent ? POLLIN | POLLOUT : POLLIN, 0};
        int ready = poll(&socket, 1, session->patience_ms ? session->patience_ms : -1);
        if (ready == 0 || (ready < 0 && errno != EINTR))
            return lose(session, "the server does not answer", err);
        if (!pq->consumeInput(session->connection))
            return lose(session, NULL, err);
    }
}

static struct value decode(const struct libpq *pq, const PGresult *result, int row, int column)
{
    struct bytes bytes = {pq->getvalue(result, row, column), (size_t)pq->getlength(result, row, column)};
    Oid type = pq->ftype(result, column);
    uint64_t number;

    if (pq->getisnull(result, row, column))
        return (struct value){.type = VALUE_NULL};
    if (type == OID_TEXT || type == OID_BYTEA)
        return type == OID_TEXT ? SQL_TEXT(bytes) : SQL_BLOB(bytes);
    if (type != OID_BIGINT || bytes.length != sizeof(number))
        return (struct value){.type = VALUE_OTHER};
    memcpy(&number, bytes.data, sizeof(number));
    return SQL_INTEGER((int64_t)be64toh(number));
}

static void copy_rows(const struct libpq *pq, const PGresult *result, struct rows *rows)
{
    int column_count = pq->nfields(result);
    AUTO_FREE struct value *values = xcalloc((size_t)column_count + 1, sizeof(*values));

    for (int row = 0; row < pq->ntuples(result); row++) {
        for (int column = 0; column < column_count; column++)
            values[column] = decode(pq, result, row, column);
        rows_append(rows, values, (size_t)column_count);
    }
}

/* Sends all that is queued and reads the outcomes. `rows` gets the last statement's. */
static int exchange(struct postgres_session *session, struct rows *rows, struct error *err)
{
    const struct libpq *pq = &session->pq;
    bool failed = false;

    if (!pq->pipelineSync(session->connection))
        return lose(session, NULL, err);
    for (ExecStatusType status = PGRES_COMMAND_OK; status != PGRES_PIPELINE_SYNC;) {
        /* The server's own words say more than the loss that follows them. */
        if (await_result(session, failed ? IGNORE_ERROR : err) < 0)
            return -1;

        PGresult *result = pq->getResult(session->connection);
        if (!result) /* between two statements */
            continue;
        status = pq->resultStatus(result);
        if (status == PGRES_FATAL_ERROR && !failed) {
            const char *message = pq->resultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
            const char *sqlstate = pq->resultErrorField(result, PG_DIAG_SQLSTATE);

            snprintf(session->sqlstate, sizeof(session->sqlstate), "%s", sqlstate ? sqlstate : "");
            error_format(err, 0, "PostgreSQL: %s", message ? message : "the connection was lost");
            failed = true;
        } else if (status == PGRES_TUPLES_OK || status == PGRES_COMMAND_OK) {
            rows_release(rows);
            copy_rows(pq, result, rows);
        }
        pq->clear(result);
    }
    session->in_transaction = pq->transactionStatus(session->connection) != PQTRANS_IDLE;
    if (failed && strcmp(session->sqlstate, SQLSTATE_READ_ONLY) == 0)
        postgres_session_close(session);
    return failed ? -1 : 0;
}

static int encode(struct parameters parameters, struct encoded *out, struct error *err)
{
    if (parameters.count > MAX_PARAMETERS)
        return error_set(err, "a statement has too many parameters");
    out->count = (int)parameters.count;
    for (size_t i = 0; i < parameters.count; i++) {
        struct value value = parameters.values[i];

        out->types[i] = value.type == VALUE_TEXT ? OID_TEXT : OID_BYTEA;
        if (value.type == VALUE_INTEGER) {
            out->types[i] = OID_BIGINT;
            out->integers[i] = htobe64((uint64_t)value.integer);
            value.bytes = (struct bytes){(const char *)&out->integers[i], sizeof(out->integers[i])};
        }
        if (value.bytes.length > INT32_MAX)
            return error_set(err, "a value is too large for PostgreSQL");
        out->values[i] = value.bytes.data ? value.bytes.data : "";
        out->lengths[i] = (int)value.bytes.length;
        out->formats[i] = BINARY_FORMAT;
    }
    return 0;
}

static int queue_prepared(struct postgres_session *session, const char *sql, const struct encoded *encoded,
                          struct error *err)
{
    char *name = table_get(&session->prepared, bytes_of(sql));

    if (!name) {
        AUTO_FREE char *next = xasprintf("s%zu", session->prepared_count);
        AUTO_ROWS struct rows none = {0};

        if (!session->pq.sendPrepare(session->connection, next, sql, encoded->count, encoded->types))
            return lose(session, NULL, err);
        if (exchange(session, &none, err) < 0)
            return -1;
        name = arena_printf(&session->memory, "s%zu", session->prepared_count++);
        table_put(&session->prepared, bytes_of(sql), name);
    }
    if (!session->pq.sendQueryPrepared(session->connection, name, encoded->count, encoded->values,
                                       encoded->lengths, encoded->formats, BINARY_FORMAT))
        return lose(session, NULL, err);
    return 0;
}

int postgres_session_run(struct postgres_session *session, const char *sql, struct parameters parameters,
                         struct rows *rows, struct error *err)
{
    struct encoded encoded;

    if (!session->connection)
        return error_set(err, "PostgreSQL: the connection was lost");
    if (encode(parameters, &encoded, err) < 0)
        return -1;
    if (session->prepares) {
        if (queue_prepared(session, sql, &encoded, err) < 0)
            return -1;
    } else if (!session->pq.sendQueryParams(session->connection, sql, encoded.count, encoded.types,
                                            encoded.values, encoded.lengths, encoded.formats,
                                            BINARY_FORMAT)) {
        return lose(session, NULL, err);
    }
    return rows ? exchange(session, rows, err) : 0;
}

int postgres_session_begin(struct postgres_session *session, struct error *err)
{
    if (postgres_session_run(session, "BEGIN ISOLATION LEVEL READ COMMITTED", NO_PARAMETERS, NULL, err) < 0)
        return -1;
    session->in_transaction = true;
    return 0;
}

/* At login a server names its process, for requests to cancel. A pooler has to make a number up. */
int postgres_session_is_pooled(struct postgres_session *session, bool *pooled, struct error *err)
{
    AUTO_ROWS struct rows rows = {0};

    if (postgres_session_run(session, "SELECT CAST(pg_backend_pid() AS BIGINT)", NO_PARAMETERS, &rows, err) <
        0)
        return -1;
    *pooled = rows.count != 1 || rows_at(&rows, 0)->integer != session->pq.backendPID(session->connection);
    return 0;
}
