#include "audit/chain/chunks.h"

#include <sys/param.h>

#include "audit/store/wal.h"
#include "common/clock.h"

#define CHUNKS_LOCK "(hashtext('lockgate chunks'))"

enum {
    /* Rows and entries in the indexes. */
    CHUNK_OVERHEAD_BYTES = 128,
    USE_BYTES = 40,
    ID_RANDOM_BITS = 28,
    /* Twice a step of writing, so that the sweep keeps up in spite of its pauses. */
    SWEEP_BYTES = 2 * STEP_BYTES,
    MIN_SWEEP_COST = 2 * MIN_CHUNK_COST
};

static bool is_shared(const struct database *db)
{
    return db->driver->dialect == DIALECT_POSTGRES;
}

int holder_open(struct chain *chain, struct holder *holder, struct error *err)
{
    struct database *db = chain->db;
    AUTO_ROWS struct rows rows = {0};
    int64_t now_us = clock_wall_us();

    /* No other writer may sweep a chunk away between finding it and taking it. */
    if (is_shared(db) &&
        database_execute(db, "SELECT pg_advisory_xact_lock_shared" CHUNKS_LOCK, NO_PARAMETERS, err) < 0)
        return -1;
    if (holder->id &&
        database_query(db,
                       "UPDATE holders SET time_us = $2 WHERE id = $1 AND state = 'writing'"
                       " RETURNING chunk_count, added_bytes",
                       PARAMETERS(SQL_INTEGER(holder->id), SQL_INTEGER(now_us)), &rows, err) < 0)
        return -1;
    if (rows.count > 0) {
        holder->chunk_count = rows_at(&rows, 0)[0].integer;
        holder->added_bytes = rows_at(&rows, 0)[1].integer;
        return 0;
    }
    /* Not from a sequence, which a failover can set back. The time keeps new rows close together. */
    *holder = (struct holder){.id = (now_us / US_PER_SECOND << ID_RANDOM_BITS) +
                                    randombytes_uniform(1U << ID_RANDOM_BITS)};
    return database_execute(
        db,
        "INSERT INTO holders (id, state, position, writer, instance, time_us, chunk_count,"
        " added_bytes) VALUES ($1, 'writing', 0, $2, $3, $4, 0, 0)",
        PARAMETERS(SQL_INTEGER(holder->id), SQL_STRING(chain->writer), SQL_STRING(chain->instance),
                   SQL_INTEGER(now_us)),
        err);
}

static struct value digest_of(const struct chunk *chunk)
{
    return SQL_BLOB(((struct bytes){chunk->digest, HASH_SIZE}));
}

int chunk_find(struct database *db, const struct chunk *chunk, int64_t *id, struct error *err)
{
    return database_integer(db, "SELECT id FROM chunks WHERE digest = $1", PARAMETERS(digest_of(chunk)), id,
                            err);
}

int holder_take(struct database *db, struct holder *holder, const char *tenant, const struct chunk *chunk,
                int64_t id, struct error *err)
{
    int64_t size = (int64_t)chunk->content.length;

    holder->chunk_count++;
    holder->added_bytes += USE_BYTES + (id ? 0 : CHUNK_OVERHEAD_BYTES + size);
    /* Another writer may be storing it too. */
    if (!id && database_integer(db,
                                "INSERT INTO chunks (digest, tenant, size, content) VALUES ($1, $2, $3, $4)"
                                " ON CONFLICT (digest) DO UPDATE SET size = excluded.size RETURNING id",
                                PARAMETERS(digest_of(chunk), SQL_STRING(tenant), SQL_INTEGER(size),
                                           SQL_BLOB(chunk->content)),
                                &id, err) < 0)
        return -1;
    return database_execute(db,
                            "INSERT INTO chunk_uses (holder, chunk) VALUES ($1, $2) ON CONFLICT DO NOTHING",
                            PARAMETERS(SQL_INTEGER(holder->id), SQL_INTEGER(id)), err);
}

int holder_save(struct database *db, const struct holder *holder, struct error *err)
{
    return database_execute(db, "UPDATE holders SET chunk_count = $2, added_bytes = $3 WHERE id = $1",
                            PARAMETERS(SQL_INTEGER(holder->id), SQL_INTEGER(holder->chunk_count),
                                       SQL_INTEGER(holder->added_bytes)),
                            err);
}

int holder_bind(struct database *db, int64_t id, const char *state, int64_t position, struct error *err)
{
    return database_execute(db, "UPDATE holders SET state = $2, position = $3 WHERE id = $1",
                            PARAMETERS(SQL_INTEGER(id), SQL_STRING(state), SQL_INTEGER(position)), err);
}

int holders_release(struct database *db, const char *state, int64_t first, int64_t last, struct error *err)
{
    return database_execute(
        db, "UPDATE holders SET state = 'released' WHERE state = $1 AND position BETWEEN $2 AND $3",
        PARAMETERS(SQL_STRING(state), SQL_INTEGER(first), SQL_INTEGER(last)), err);
}

int holders_release_stale(struct database *db, int64_t before_us, struct error *err)
{
    int64_t released;

    if (database_integer(
            db, "UPDATE holders SET state = 'released' WHERE state = 'writing' AND time_us < $1 RETURNING id",
            PARAMETERS(SQL_INTEGER(before_us)), &released, err) < 0)
        return -1;
    return released != 0;
}

void sweep_abandon(struct sweep *sweep, int64_t holder)
{
    *ARENA_APPEND(&sweep->memory, &sweep->abandoned) = holder;
    sweep->due = true;
}

/* Deletes one use of a released holder, or at last the holder. Adds nothing to `cost` if there is none. */
static int sweep_one(struct database *db, int64_t *cost, struct error *err)
{
    int64_t holder;
    int64_t chunk;
    int64_t size = 0;

    if (database_integer(db, "SELECT id FROM holders WHERE state = 'released' ORDER BY position LIMIT 1",
                         NO_PARAMETERS, &holder, err) < 0)
        return -1;
    if (!holder)
        return 0;
    if (database_integer(db,
                         "DELETE FROM chunk_uses WHERE holder = $1"
                         " AND chunk = (SELECT min(chunk) FROM chunk_uses WHERE holder = $1) RETURNING chunk",
                         PARAMETERS(SQL_INTEGER(holder)), &chunk, err) < 0)
        return -1;
    if (chunk &&
        database_integer(db,
                         "DELETE FROM chunks WHERE id = $1"
                         " AND NOT EXISTS (SELECT 1 FROM chunk_uses WHERE chunk = $1) RETURNING size",
                         PARAMETERS(SQL_INTEGER(chunk)), &size, err) < 0)
        return -1;
    *cost += MAX(MIN(size, MAX_CHUNK_SIZE), MIN_SWEEP_COST);
    return chunk ? 0
                 : database_execute(db, "DELETE FROM holders WHERE id = $1", PARAMETERS(SQL_INTEGER(holder)),
                                    err);
}

static int sweep_some(const struct sweep *sweep, struct database *db, struct error *err)
{
    int64_t has_turn = 1;
    int64_t cost = 0;

    FOR_EACH (holder, sweep->abandoned)
        if (database_execute(db,
                             "UPDATE holders SET state = 'released' WHERE id = $1"
                             " AND (state = 'writing' OR (" HOLDER_IS_ORPHANED "))",
                             PARAMETERS(SQL_INTEGER(*holder)), err) < 0)
            return -1;
    /* Waiting for the lock would hold up this writer's jobs, and those of all that queue behind it. */
    if (is_shared(db) && database_integer(db, "SELECT count(*) WHERE pg_try_advisory_xact_lock" CHUNKS_LOCK,
                                          NO_PARAMETERS, &has_turn, err) < 0)
        return -1;
    for (int64_t before = -1; has_turn && cost > before && cost < SWEEP_BYTES;) {
        before = cost;
        if (sweep_one(db, &cost, err) < 0)
            return -1;
    }
    return cost > 0 || !has_turn ? STEP_AGAIN : 0;
}

int sweep_step(struct sweep *sweep, struct chain *chain, struct error *err)
{
    int more = chain_begin(chain, err) < 0 ? -1 : sweep_some(sweep, chain->db, err);

    if (more < 0 || chain_commit(chain, err) < 0) {
        chain_rollback(chain);
        return -1;
    }
    if (more)
        wal_note_bulk(chain->db->wal);
    sweep_release(sweep);
    sweep->due = more;
    return more;
}

void sweep_release(struct sweep *sweep)
{
    arena_release(&sweep->memory);
    *sweep = (struct sweep){0};
}
