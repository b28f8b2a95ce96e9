/*
 * One link of a chain. Records are only ever added. A record's hash covers every one of its
 * columns, among them the digest of its body, so retention can delete the body and leave the chain whole.
 * docs/audit.md gives the meaning of each column for each kind.
 */
#pragma once

#include "audit/store/database.h"
#include "common/buffer.h"

/* `t` is "" or a table's alias with its dot. In the order of record_from_row. */
#define RECORD_COLUMNS(t)                                                                           \
    t "position, " t "writer, " t "sequence, " t "time_us, " t "kind, " t "job, " t "number, " t    \
      "tenant, " t "username, " t "id, " t "pushed, " t "label, " t "details, " t "body_digest, " t \
      "previous, " t "hash"
#define SELECT_RECORDS "SELECT " RECORD_COLUMNS("") " FROM records"
/* Each admit record as `a`, with its finish record, if any, as `f`. */
#define JOB_COLUMNS RECORD_COLUMNS("a.") ", " RECORD_COLUMNS("f.")
#define JOIN_FINISH " LEFT JOIN records f ON f.job = a.position AND f.job > 0 AND f.kind = 'finish'"

enum {
    HASH_SIZE = 32,
    RECORD_COLUMN_COUNT = 16
};

enum record_kind {
    RECORD_ADMIT,
    RECORD_RULE,
    RECORD_NOTE,
    RECORD_FINISH,
    RECORD_CLAIM,
    RECORD_UNCLAIM,
    RECORD_PRUNE,
    RECORD_RUNNABLE,
    RECORD_REFUSE,
    RECORD_UNKNOWN /* lockgate never stores one */
};

/* Borrows all that it points to. */
struct record {
    int64_t position; /* in the whole log; 0 for "no such record" */
    const char *writer;
    int64_t sequence; /* in the writer's chain, from 1 */
    int64_t time_us;
    enum record_kind kind;
    const char *kind_name; /* as it was read; not used for writing */
    int64_t job;           /* the position of the job's admit record; 0 in that record itself */
    int64_t number;
    const char *tenant;
    const char *user;
    const char *id;
    int64_t pushed;
    const char *label;
    const char *details;      /* see details.h; or "" */
    struct bytes body_digest; /* empty when it never had a body */
    struct bytes previous;    /* empty in a chain's first record */
    struct bytes hash;
};

struct record record_from_row(const struct value *row);
/* NULL strings count as "". */
void record_to_row(const struct record *record, struct value row[RECORD_COLUMN_COUNT]);
/* False if a column has a type or a NUL that lockgate never stores, and so may read differently in SQL. */
bool record_row_is_well_typed(const struct value row[RECORD_COLUMN_COUNT]);
/* Of every column but the last, with its type. */
void record_hash(const struct value row[RECORD_COLUMN_COUNT], char hash[HASH_SIZE]);
/* Of a body's row; see body.h. */
void body_digest(struct bytes content, struct bytes attachments, char digest[HASH_SIZE]);
/* It covers the tenant, so no tenant can learn from a size or a time what another has stored. */
void chunk_digest(struct bytes tenant, struct bytes content, char digest[HASH_SIZE]);
