/*
 * One connection to PostgreSQL, in pipeline mode: a statement whose rows nobody wants travels with the next
 * one that has an answer, so a transaction costs one round trip for each question that it asks.
 */
#pragma once

#include <libpq-fe.h>

#include "audit/store/database.h"
#include "common/table.h"

/* clang-format off */
#define LIBPQ_FUNCTIONS(X) \
    X(backendPID) X(clear) X(connectdbParams) X(conninfo) X(conninfoFree) X(consumeInput) X(enterPipelineMode) \
    X(errorMessage) X(finish) X(flush) X(ftype) X(getResult) X(getisnull) X(getlength) X(getvalue) X(isBusy) \
    X(nfields) X(ntuples) X(pingParams) X(pipelineSync) X(resultErrorField) X(resultStatus) X(sendPrepare) \
    X(sendQueryParams) X(sendQueryPrepared) X(setNoticeProcessor) X(setnonblocking) X(socket) X(status) \
    X(transactionStatus)
/* clang-format on */

/* The member `clear` is PQclear, and so on. */
struct libpq {
#define LIBPQ_MEMBER(name) __typeof__(PQ##name) *(name);
    LIBPQ_FUNCTIONS(LIBPQ_MEMBER)
#undef LIBPQ_MEMBER
};

#define SQLSTATE_LOCK_NOT_AVAILABLE "55P03"
#define SQLSTATE_UNDEFINED_TABLE "42P01"

/* Start with `pq` loaded. */
struct postgres_session {
    struct libpq pq;
    PGconn *connection;             /* NULL until it is opened, and once it is lost */
    int patience_ms;                /* a server that is silent for this long counts as lost; 0 for no limit */
    bool in_transaction;            /* as of the last answer, or since postgres_session_begin */
    char sqlstate[sizeof("00000")]; /* of the last failure; empty if the server did not say */
    bool prepares;                  /* keeps each statement's plan */
    struct table prepared;          /* their names, by their text */
    size_t prepared_count;
    struct arena memory;
};

/* Where a session has connected to, and as whom. Each may be NULL. */
struct postgres_server {
    char *host, *hostaddr, *port; /* lists, with commas */
    const char *user, *dbname;
    const char *target_session_attrs;
};

/* Loaded only when needed, and then for good: linking it would load TLS, LDAP and Kerberos into every
 * process. */
int libpq_load(struct libpq *pq, struct error *err);
/* The lists and the target_session_attrs in `server` take the place of the connection string's. */
int postgres_session_open(struct postgres_session *session, const char *conninfo,
                          const struct postgres_server *server, struct error *err);
/* For an open session: an option as libpq has worked it out, or NULL; and those that lead to the server. */
char *postgres_session_option(const struct postgres_session *session, const char *name, struct arena *memory);
struct postgres_server postgres_session_server(const struct postgres_session *session, struct arena *memory);
/* Whether the server takes connections. It needs no file, and sends no password. */
bool postgres_session_ping(const struct postgres_session *session, const struct postgres_server *server);
/*
 * Whether a pooler such as PgBouncer is in between. Each transaction may then get another server process, and
 * whatever it leaves in that one, other clients find there.
 */
int postgres_session_is_pooled(struct postgres_session *session, bool *pooled, struct error *err);
/* Queues the start of a transaction in which each statement sees what other writers have committed. */
int postgres_session_begin(struct postgres_session *session, struct error *err);
/* As `run` in struct driver. A server that refuses to write counts as lost, so that another is looked for. */
int postgres_session_run(struct postgres_session *session, const char *sql, struct parameters parameters,
                         struct rows *rows, struct error *err);
void postgres_session_close(struct postgres_session *session);
