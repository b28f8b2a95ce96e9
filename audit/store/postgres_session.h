/*
 * One connection to PostgreSQL, in pipeline mode: a statement whose rows nobody wants travels with the next
 * one that has an answer, so a transaction costs one round trip for each question that it asks.
 */
#pragma once

#include "audit/store/database.h"
#include "audit/store/libpq.h"

/* Start with `pq` set. */
struct postgres_session {
    const struct libpq *pq;
    PGconn *connection; /* NULL until it is opened, and once it is lost */
    int patience_ms;    /* a server that is silent for this long counts as lost; 0 for no limit */
    bool prepares;      /* keeps each statement's plan */
    char **prepared;    /* their texts */
    size_t prepared_count;
};

int postgres_session_open(struct postgres_session *session, const char *conninfo, struct error *err);
/* As `run` in struct driver. */
int postgres_session_run(struct postgres_session *session, const char *sql, struct parameters parameters,
                         struct rows *rows, struct error *err);
void postgres_session_close(struct postgres_session *session);
