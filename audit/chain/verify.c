#include "audit/chain/verify.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "audit/chain/retention.h"
#include "common/table.h"

#define damaged(err, ...) error_numbered(err, EBADMSG, __VA_ARGS__)

/* SQLite has one chain, so there every row belongs to it, whatever it says. */
#define IN_CHAIN_SQLITE " WHERE $1 IS NOT NULL"
#define IN_CHAIN_POSTGRES " WHERE writer = $1"
#define PAGE " AND position >= $2 ORDER BY position LIMIT 1000"

enum {
    MAX_REMEMBERED_CHUNKS = 100000
};

enum body_state {
    BODY_SOUND,
    BODY_EDITED,
    BODY_LACKS_CHUNK,
    BODY_UNLOADABLE,
    BODY_GONE
};

struct chain_check {
    struct database *db;
    const char *writer;
    struct tip tip; /* the last sound record */
    const struct head *next_head;
    const struct head *heads_end;
    int64_t retention_reach;
    struct chain_summary *summary;
    struct table sound_chunks; /* by digest and size, so that one which bodies share is read once */
    size_t sound_chunk_count;
};

static void check_release(struct chain_check *check)
{
    table_clear(&check->sound_chunks);
}

static struct bytes link_to(const struct tip *tip)
{
    return (struct bytes){tip->hash, tip->sequence > 0 ? HASH_SIZE : 0};
}

/* What the damaged record says it is about. The caller frees it. */
static char *subject(const struct record *record)
{
    if (record->kind == RECORD_ADMIT)
        return xasprintf("admit of job %" PRId64, record->position);
    return record->job ? xasprintf("%.20s of job %" PRId64, record->kind_name, record->job)
                       : xasprintf("%.20s", record->kind_name);
}

static int report(const struct record *record, const char *fault, struct error *err)
{
    AUTO_FREE char *about = subject(record);

    return damaged(err, "record %" PRId64 " (%s) %s", record->sequence, about, fault);
}

static int report_removal(int64_t first, int64_t last, const char *evidence, struct error *err)
{
    if (first == last)
        return damaged(err, "record %" PRId64 " was removed%s", first, evidence);
    return damaged(err, "records %" PRId64 " to %" PRId64 " were removed%s", first, last, evidence);
}

/* `record` stands where the next one should, and is not it. */
static int diagnose(const struct chain_check *check, const struct record *record, bool intact,
                    struct error *err)
{
    AUTO_FREE char *about = subject(record);
    int64_t expected = check->tip.sequence + 1;
    int64_t elsewhere = 0;

    if (bytes_equal(record->previous, link_to(&check->tip)))
        return damaged(err, "record %" PRId64 " (%s) was edited", expected, about);
    if (database_integer(check->db, "SELECT count(*) FROM records WHERE writer = $1 AND previous = $2",
                         PARAMETERS(SQL_STRING(check->writer), SQL_BLOB(link_to(&check->tip))), &elsewhere,
                         err) < 0)
        return -1;
    if (elsewhere)
        return damaged(err, "record %" PRId64 " was reordered: another (%s) stands in its place", expected,
                       about);
    if (record->sequence > expected)
        return report_removal(expected, record->sequence - 1, "", err);
    if (intact && record->sequence == expected && expected > 1)
        return damaged(err,
                       "record %" PRId64 ", or one before it, was rewritten: the next does not link to it",
                       check->tip.sequence);
    return damaged(err, "record %" PRId64 " (%s) was edited", expected, about);
}

static int inspect_chunk(struct chain_check *check, const struct piece *piece, enum body_state *state,
                         struct error *err)
{
    AUTO_ROWS struct rows rows = {0};
    char digest[HASH_SIZE];
    char key[HASH_SIZE + sizeof(piece->size)];

    memcpy(key, piece->bytes.data, HASH_SIZE);
    memcpy(key + HASH_SIZE, &piece->size, sizeof(piece->size));
    if (table_get(&check->sound_chunks, TABLE_KEY(key)))
        return 0;
    if (database_query(check->db, "SELECT tenant, content FROM chunks WHERE digest = $1",
                       PARAMETERS(SQL_BLOB(piece->bytes)), &rows, err) < 0)
        return -1;
    if (rows.count == 0) {
        *state = BODY_LACKS_CHUNK;
        return 0;
    }
    chunk_digest(rows_at(&rows, 0)[0].bytes, rows_at(&rows, 0)[1].bytes, digest);
    if (!bytes_equal(piece->bytes, (struct bytes){digest, HASH_SIZE}))
        *state = BODY_EDITED;
    else if (rows_at(&rows, 0)[1].bytes.length != piece->size)
        *state = BODY_UNLOADABLE;
    if (++check->sound_chunk_count % MAX_REMEMBERED_CHUNKS == 0)
        table_clear(&check->sound_chunks);
    if (*state == BODY_SOUND)
        table_put(&check->sound_chunks, TABLE_KEY(key), check);
    return 0;
}

static int inspect_body(struct chain_check *check, const struct record *record, enum body_state *state,
                        struct error *err)
{
    AUTO_ROWS struct rows rows = {0};
    char digest[HASH_SIZE];
    struct bytes entries;

    if (database_query(check->db, SELECT_BODY, PARAMETERS(SQL_INTEGER(record->position)), &rows, err) < 0)
        return -1;
    *state = record->body_digest.length > 0 ? BODY_GONE : BODY_SOUND;
    if (rows.count == 0)
        return 0;

    struct body_row row = {rows_at(&rows, 0)[0].bytes, rows_at(&rows, 0)[1].bytes};
    body_digest(row.content, row.attachments, digest);
    *state = bytes_equal(record->body_digest, (struct bytes){digest, HASH_SIZE}) ? BODY_SOUND : BODY_EDITED;
    if (!manifest_find(row, &entries))
        return 0;
    if (*state == BODY_SOUND && !manifest_is_loadable(entries))
        *state = BODY_UNLOADABLE;
    for (struct piece piece; *state == BODY_SOUND && manifest_next(&entries, &piece);)
        if (piece.is_chunk && inspect_chunk(check, &piece, state, err) < 0)
            return -1;
    return 0;
}

static int check_body(struct chain_check *check, const struct record *record, bool *pruned, struct error *err)
{
    static const char *const faults[] = {
        [BODY_EDITED] = "was edited",
        [BODY_LACKS_CHUNK] = "lacks a chunk",
        [BODY_UNLOADABLE] = "has a manifest that cannot be loaded",
        [BODY_GONE] = "was removed, and not by retention",
    };
    enum body_state state;

    if (inspect_body(check, record, &state, err) < 0)
        return -1;
    /* Retention may be at work as we read. */
    if (state == BODY_LACKS_CHUNK && inspect_body(check, record, &state, err) < 0)
        return -1;
    if (state == BODY_GONE && record->position > check->retention_reach &&
        retention_reach(check->db, &check->retention_reach, err) < 0)
        return -1;
    *pruned = state == BODY_GONE && record->position <= check->retention_reach;
    if (*pruned) {
        check->summary->pruned_bodies++;
        check->summary->last_pruned_us = record->time_us;
        return 0;
    }
    if (state == BODY_SOUND)
        return 0;

    AUTO_FREE char *about = subject(record);
    return damaged(err, "the body of record %" PRId64 " (%s) %s", record->sequence, about, faults[state]);
}

/* The admit record names the text that ran, so no later record can show another. */
static int check_runnable(const struct chain_check *check, const struct record *record,
                          const struct body *body, struct error *err)
{
    AUTO_ROWS struct rows rows = {0};

    if (database_query(check->db, SELECT_RECORDS " WHERE position = $1 AND kind = 'admit'",
                       PARAMETERS(SQL_INTEGER(record->job)), &rows, err) < 0)
        return -1;
    if (body->count > 0 && rows.count > 0) {
        struct record admit = record_from_row(rows_at(&rows, 0));
        AUTO_DETAILS struct details admitted = details_read(&admit);

        if (strcmp(admitted.runnable_sha256, details_digest_runnable(body->parts[0]).hex) == 0)
            return 0;
    }
    return report(record, "is not the text that the job was admitted to run", err);
}

static int check_content(struct chain_check *check, const struct record *record, struct error *err)
{
    AUTO_BODY struct body text = {0};
    bool is_runnable = record->kind == RECORD_RUNNABLE;
    bool pruned;

    /* In this order, a text that retention erases meanwhile counts as pruned. */
    if ((is_runnable && body_load(check->db, record->position, &text, err) < 0) ||
        check_body(check, record, &pruned, err) < 0)
        return -1;
    return is_runnable && !pruned ? check_runnable(check, record, &text, err) : 0;
}

/* Consumers get a pushed result under the id in its own record, whatever the job's number. */
static int check_finish(const struct chain_check *check, const struct record *record, struct error *err)
{
    int64_t fits;

    if (record->kind != RECORD_FINISH)
        return 0;
    if (database_integer(check->db,
                         "SELECT count(*) FROM records WHERE position = $1 AND kind = 'admit' AND id = $2"
                         " AND tenant = $3 AND username = $4"
                         " AND (label <> 'none' OR $5 IN ('throttled', 'unavailable', 'invalid'))",
                         PARAMETERS(SQL_INTEGER(record->job), SQL_STRING(record->id),
                                    SQL_STRING(record->tenant), SQL_STRING(record->user),
                                    SQL_STRING(record->label)),
                         &fits, err) < 0)
        return -1;
    return fits ? 0 : report(record, "is not a result that its job can have", err);
}

/* Anybody who can write the database can append, so a record must not change what earlier ones say. */
static int check_meaning(const struct chain_check *check, const struct record *record, struct error *err)
{
    const char *fault = NULL;
    int64_t found = 0;
    int failed = 0;

    if (record->job > 0 &&
        (record->kind == RECORD_FINISH || record->kind == RECORD_NOTE || record->kind == RECORD_RULE ||
         record->kind == RECORD_RUNNABLE || record->kind == RECORD_REFUSE)) {
        fault = "was added to a job that had ended";
        failed = database_integer(
            check->db,
            "SELECT count(*) FROM records WHERE job = $1 AND job > 0 AND kind = 'finish' AND position < $2",
            PARAMETERS(SQL_INTEGER(record->job), SQL_INTEGER(record->position)), &found, err);
    } else if (record->kind == RECORD_ADMIT && record->number < 1) {
        fault = "is numbered as a refusal, and is not one";
        failed = database_integer(check->db,
                                  "SELECT count(*) FROM records a" JOIN_FINISH
                                  " WHERE a.position = $1 AND (a.label <> 'none' OR f.position IS NULL)",
                                  PARAMETERS(SQL_INTEGER(record->position)), &found, err);
    } else if (record->kind == RECORD_ADMIT) {
        fault = "takes the id of a job that ran";
        /* Each attempt answers for the one before it. */
        failed = database_integer(
            check->db,
            "SELECT count(*) FROM (SELECT a.label AS verdict, coalesce(f.label, '') AS status"
            " FROM records a" JOIN_FINISH
            " WHERE a.kind = 'admit' AND a.id = $1 AND a.tenant = $2 AND a.username = $3 AND a.number < $4"
            " AND a.number > 0 ORDER BY a.number DESC LIMIT 1) earlier"
            " WHERE status NOT IN ('unavailable', 'throttled') AND (verdict <> 'none' OR status IN ('', "
            "'ok'))",
            PARAMETERS(SQL_STRING(record->id), SQL_STRING(record->tenant), SQL_STRING(record->user),
                       SQL_INTEGER(record->number)),
            &found, err);
    } else if (record->kind == RECORD_PRUNE) {
        fault = "is not retention's, which removes every body up to an earlier record";
        found = record->number >= record->position;
        if (!found)
            failed = database_integer(
                check->db, "SELECT count(*) FROM (SELECT 1 FROM bodies WHERE position <= $1 LIMIT 1) kept",
                PARAMETERS(SQL_INTEGER(record->number)), &found, err);
    }
    return failed || !found ? failed : report(record, fault, err);
}

static int check_heads(struct chain_check *check, struct error *err)
{
    for (; check->next_head < check->heads_end && check->next_head->tip.sequence == check->tip.sequence;
         check->next_head++) {
        const struct head *agreed = check->summary->last_head;

        if (memcmp(check->next_head->tip.hash, check->tip.hash, HASH_SIZE) != 0)
            return damaged(err,
                           "the chain was rewritten between records %" PRId64 " and %" PRId64
                           ": it differs from a signed head",
                           agreed && agreed->tip.sequence < check->tip.sequence ? agreed->tip.sequence + 1
                                                                                : 1,
                           check->tip.sequence);
        check->summary->last_head = check->next_head;
    }
    return 0;
}

static int check_record(struct chain_check *check, const struct value *row, struct error *err)
{
    struct record record = record_from_row(row);
    struct tip next = {.sequence = check->tip.sequence + 1};

    record_hash(row, next.hash);

    bool intact = bytes_equal(record.hash, link_to(&next));
    if (!intact || record.sequence != next.sequence || !bytes_equal(record.previous, link_to(&check->tip)))
        return diagnose(check, &record, intact, err);
    if (!record_row_is_well_typed(row))
        return report(&record, "has a value of the wrong type", err);
    check->tip = next;
    check->summary->records++;
    check->summary->jobs += record.kind == RECORD_ADMIT;
    if (check_meaning(check, &record, err) < 0 || check_finish(check, &record, err) < 0 ||
        check_content(check, &record, err) < 0)
        return -1;
    return check_heads(check, err);
}

static int compare_heads(const void *left, const void *right)
{
    const struct head *a = left;
    const struct head *b = right;
    int order = strcmp(a->writer, b->writer);

    return order ? order : (a->tip.sequence > b->tip.sequence) - (a->tip.sequence < b->tip.sequence);
}

static void select_heads(struct chain_check *check, struct heads *heads)
{
    if (heads->count == 0)
        return;
    qsort(heads->items, heads->count, sizeof(*heads->items), compare_heads);
    for (const struct head *head = heads->items; head < heads->items + heads->count; head++) {
        if (strcmp(head->writer, check->writer) != 0)
            continue;
        check->next_head = check->next_head ? check->next_head : head;
        check->heads_end = head + 1;
    }
}

int verify_chain(struct database *db, const char *writer, struct heads *heads, struct chain_summary *summary,
                 struct error *err)
{
    static const char *const read_page[DIALECT_COUNT] = {
        [DIALECT_SQLITE] = SELECT_RECORDS IN_CHAIN_SQLITE PAGE,
        [DIALECT_POSTGRES] = SELECT_RECORDS IN_CHAIN_POSTGRES PAGE,
    };
    CLEANUP(check_release) struct chain_check check = {.db = db, .writer = writer, .summary = summary};
    AUTO_ROWS struct rows page = {0};
    int64_t position = INT64_MIN;

    *summary = (struct chain_summary){0};
    select_heads(&check, heads);
    /* Each page starts with the last row of the one before. */
    for (size_t first = 0;; first = 1) {
        if (database_query(db, read_page[db->driver->dialect],
                           PARAMETERS(SQL_STRING(writer), SQL_INTEGER(position)), &page, err) < 0)
            return -1;
        if (page.count <= first)
            break;
        for (size_t i = first; i < page.count; i++)
            if (check_record(&check, rows_at(&page, i), err) < 0)
                return -1;
        position = record_from_row(rows_at(&page, page.count - 1)).position;
    }
    if (check.next_head == check.heads_end)
        return 0;
    return report_removal(check.tip.sequence + 1, check.heads_end[-1].tip.sequence,
                          ": the log ends before a signed head, so its tail was cut", err);
}

int verify_indexes(struct database *db, struct error *err)
{
    AUTO_ROWS struct rows rows = {0};

    if (db->driver->dialect != DIALECT_SQLITE) /* PostgreSQL leaves that to its extension amcheck */
        return 0;
    if (database_query(db, "PRAGMA integrity_check(1)", NO_PARAMETERS, &rows, err) < 0)
        return -1;

    const char *verdict = rows.count > 0 ? rows_at(&rows, 0)->bytes.data : "";
    return strcmp(verdict, "ok") == 0 ? 0 : damaged(err, "the database file is damaged: %s", verdict);
}
