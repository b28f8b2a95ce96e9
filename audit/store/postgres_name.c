#include "audit/store/postgres_name.h"

#include <sodium.h>
#include <string.h>

/* Release 0.1.0 takes the same lock for a name. */
#define NAME_KEY "hashtextextended(concat(current_schema(), ' writer ', $1), 0)"
/* Held by a transaction that writes through a pooler, so that the name's next holder can wait for its end. */
#define TAKE_WRITE_LOCK \
    "SELECT pg_advisory_xact_lock(hashtextextended(concat(current_schema(), ' writes ', $1), 0))"

/* A holder that is cut off must not keep the name. $1 is 1 for settings that end with the transaction. */
static const char holder_settings[] =
    "SELECT set_config(name, value, $1 = 1) FROM (VALUES ('tcp_keepalives_idle', '5'),"
    " ('tcp_keepalives_interval', '2'), ('tcp_keepalives_count', '3'), ('tcp_user_timeout', '11s'),"
    " ('lock_timeout', '3s')) AS settings (name, value)";

struct postgres_name postgres_name_make(const char *writer)
{
    uint64_t random;

    randombytes_buf(&random, sizeof(random));
    return (struct postgres_name){writer, (int64_t)(random >> 1)};
}

/* After a partition the server may not know yet that the last connection is dead. */
static int end_last_holder(const struct postgres_name *name, struct postgres_session *holder,
                           struct error *err)
{
    return postgres_session_run(
        holder,
        "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND mode = "
        "'ExclusiveLock'"
        " AND objsubid = 1 AND (CAST(classid AS BIGINT) << 32 | CAST(objid AS BIGINT)) = $1",
        PARAMETERS(SQL_INTEGER(name->token)), NULL, err);
}

static int take_locks(const struct postgres_name *name, struct postgres_session *holder, bool pooled,
                      struct error *err)
{
    const char *lock_token = pooled ? "SELECT pg_advisory_xact_lock($1)" : "SELECT pg_advisory_lock($1)";
    const char *lock_name =
        pooled ? "SELECT pg_advisory_xact_lock(" NAME_KEY ")" : "SELECT pg_advisory_lock(" NAME_KEY ")";
    const struct parameters writer = PARAMETERS(SQL_STRING(name->writer));
    AUTO_ROWS struct rows none = {0};

    if (postgres_session_run(holder, lock_token, PARAMETERS(SQL_INTEGER(name->token)), NULL, err) < 0 ||
        postgres_session_run(holder, lock_name, writer, NULL, err) < 0)
        return -1;
    if (!pooled)
        return postgres_session_run(holder, TAKE_WRITE_LOCK, writer, &none, err);
    /* transaction_timeout exists since PostgreSQL 17. */
    if (postgres_session_run(
            holder, "SELECT set_config(name, '0', true) FROM pg_settings WHERE name = 'transaction_timeout'",
            NO_PARAMETERS, NULL, err) < 0)
        return -1;
    /* Last, since a query would leave its snapshot behind, and that would hold up vacuuming. */
    return postgres_session_run(holder, "SET LOCAL idle_in_transaction_session_timeout = 0", NO_PARAMETERS,
                                &none, err);
}

int postgres_name_hold(const struct postgres_name *name, struct postgres_session *holder, bool pooled,
                       struct error *err)
{
    if ((pooled && postgres_session_begin(holder, err) < 0) ||
        postgres_session_run(holder, holder_settings, PARAMETERS(SQL_INTEGER(pooled)), NULL, err) < 0 ||
        end_last_holder(name, holder, err) < 0)
        return -1;
    if (take_locks(name, holder, pooled, err) == 0)
        return 0;
    if (strcmp(holder->sqlstate, SQLSTATE_LOCK_NOT_AVAILABLE) != 0)
        return -1;
    return error_set(err, "another lockgate is writing as \"%s\" (give each its own audit.writer)",
                     name->writer);
}

int postgres_name_check(const struct postgres_name *name, struct postgres_session *session, struct error *err)
{
    AUTO_ROWS struct rows held = {0};

    if (postgres_session_run(session, TAKE_WRITE_LOCK, PARAMETERS(SQL_STRING(name->writer)), NULL, err) < 0 ||
        postgres_session_run(session, "SELECT 1 WHERE NOT pg_try_advisory_xact_lock_shared($1)",
                             PARAMETERS(SQL_INTEGER(name->token)), &held, err) < 0)
        return -1;
    return held.count > 0 ? 0
                          : error_set(err, "PostgreSQL: the connection that held the writer's name was lost");
}
