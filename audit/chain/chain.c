#include "audit/chain/chain.h"

#include <inttypes.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"

#define INSERT_RECORD "INSERT INTO records (" RECORD_COLUMNS("") ") VALUES (" RECORD_PARAMETERS ")"
#define RECORD_PARAMETERS "$1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16"

enum {
    /* A record's numbers, its row's header and its entries in the indexes. */
    RECORD_OVERHEAD_BYTES = 128
};

static int read_tip(struct database *db, const char *writer, struct tip *tip, struct error *err)
{
    AUTO_ROWS struct rows rows = {0};

    *tip = (struct tip){0};
    if (database_query(db, SELECT_RECORDS " WHERE writer = $1 ORDER BY position DESC LIMIT 1",
                       PARAMETERS(SQL_STRING(writer)), &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return 0;

    struct record last = record_from_row(rows_at(&rows, 0));
    tip->sequence = last.sequence;
    if (last.hash.length == HASH_SIZE)
        memcpy(tip->hash, last.hash.data, HASH_SIZE);
    return 0;
}

/* The store may be ahead, after a crash or by another pipeline, but only by records that build on the known
 * one. */
static int adopt(struct chain *chain, const struct tip *stored, struct error *err)
{
    static const char *const count_known[DIALECT_COUNT] = {
        [DIALECT_SQLITE] = "SELECT count(*) FROM records WHERE position = $1 AND writer = $2 AND hash = $3",
        [DIALECT_POSTGRES] = "SELECT count(*) FROM records WHERE sequence = $1 AND writer = $2 AND hash = $3",
    };
    struct tip *known = &chain->committed;
    struct bytes hash = {known->hash, HASH_SIZE};
    int64_t found = 1;

    if (known->sequence > 0 &&
        database_integer(chain->db, count_known[chain->db->driver->dialect],
                         PARAMETERS(SQL_INTEGER(known->sequence), SQL_STRING(chain->writer), SQL_BLOB(hash)),
                         &found, err) < 0)
        return -1;
    if (found)
        *known = *stored;
    else
        log_error("record %" PRId64
                  " of the audit log is not the one that was written (see lockgate audit verify)",
                  known->sequence);
    known->sequence = stored->sequence;
    return 0;
}

static int check_tip(struct chain *chain, struct error *err)
{
    struct tip stored;

    if (read_tip(chain->db, chain->writer, &stored, err) < 0)
        return -1;
    if (stored.sequence > chain->committed.sequence && adopt(chain, &stored, err) < 0)
        return -1;
    if (stored.sequence < chain->committed.sequence)
        log_error("the audit log ends at record %" PRId64 ", but %" PRId64
                  " were written (see lockgate audit verify)",
                  stored.sequence, chain->committed.sequence);
    chain->tip_checked = true;
    return 0;
}

int chain_begin(struct chain *chain, struct error *err)
{
    struct database *db = chain->db;
    int64_t last = chain->committed.sequence;

    if (db->driver->begin(db, err) < 0)
        return -1;
    /* The pipelines of one state folder take turns at its one chain. */
    if (db->driver->dialect == DIALECT_SQLITE &&
        database_integer(db, "SELECT max(position) FROM records", NO_PARAMETERS, &last, err) < 0)
        return -1;
    if ((!chain->tip_checked || last > chain->committed.sequence) && check_tip(chain, err) < 0)
        return -1;
    chain->appended = chain->committed;
    return 0;
}

int chain_append_row(struct chain *chain, struct record *record, const struct details *details,
                     const struct body_row *body, struct error *err)
{
    AUTO_BUFFER struct buffer details_text = {0};
    struct value row[RECORD_COLUMN_COUNT];
    struct tip previous = chain->appended;
    char digest[HASH_SIZE];

    if (previous.sequence == INT64_MAX)
        return error_set(err, "the last record is damaged (see lockgate audit verify)");
    record->writer = chain->writer;
    record->sequence = ++chain->appended.sequence;
    record->time_us = clock_wall_us();
    record->position = record->sequence; /* in SQLite there is no other chain */
    if (chain->db->driver->dialect == DIALECT_POSTGRES &&
        database_integer(chain->db, "SELECT nextval('positions')", NO_PARAMETERS, &record->position, err) < 0)
        return -1;
    if (details)
        details_append(&details_text, record->kind, details);
    if (body)
        body_digest(body->content, body->attachments, digest);

    struct record stored = *record;
    stored.details = details_text.data;
    stored.body_digest = (struct bytes){digest, body ? HASH_SIZE : 0};
    stored.previous = (struct bytes){previous.hash, previous.sequence > 0 ? HASH_SIZE : 0};
    stored.hash = (struct bytes){chain->appended.hash, HASH_SIZE};
    record_to_row(&stored, row);
    record_hash(row, chain->appended.hash);
    if (database_execute(chain->db, INSERT_RECORD, (struct parameters){row, COUNT_OF(row)}, err) < 0)
        return -1;
    chain->added_bytes += RECORD_OVERHEAD_BYTES;
    for (size_t i = 0; i < COUNT_OF(row); i++)
        chain->added_bytes += (int64_t)row[i].bytes.length;
    if (!body)
        return 0;
    chain->added_bytes += (int64_t)(body->content.length + body->attachments.length);
    return database_execute(
        chain->db, "INSERT INTO bodies (position, content, attachments) VALUES ($1, $2, $3)",
        PARAMETERS(SQL_INTEGER(record->position), SQL_BLOB(body->content), SQL_BLOB(body->attachments)), err);
}

int chain_append(struct chain *chain, struct record *record, const struct details *details,
                 const struct bytes *parts, size_t part_count, struct error *err)
{
    AUTO_BUFFER struct buffer packed = {0};
    struct body_row body = body_pack(parts, part_count, &packed);

    return chain_append_row(chain, record, details, part_count > 0 ? &body : NULL, err);
}

int chain_commit(struct chain *chain, struct error *err)
{
    if (database_execute_now(chain->db, "COMMIT", NO_PARAMETERS, err) < 0)
        return -1;
    chain->committed = chain->appended;
    return 0;
}

void chain_rollback(struct chain *chain)
{
    chain->db->driver->rollback(chain->db);
    chain->tip_checked = false; /* a commit that failed may have taken effect all the same */
}
