#include "audit/chain/retention.h"

#include <sys/param.h>

#include "audit/chain/chunks.h"
#include "audit/store/migrations.h"
#include "audit/store/wal.h"
#include "common/clock.h"

/* A writer that has left a body unfinished for this long is gone. */
#define STALE_US (INT64_C(3600) * US_PER_SECOND)

/* A step stays about as short as a group commit, so that jobs are not held up behind it. */
enum {
    STEP_BODIES = 200,
    STEP_BODY_BYTES = 2 * STEP_BYTES
};

enum {
    POSITION,
    TIME_US,
    SIZE
};

/* Returns 1 if it removed or released any, which may leave chunks to sweep. */
static int remove_oldest(struct chain *chain, int64_t cutoff_us, struct error *err)
{
    AUTO_ROWS struct rows oldest = {0};
    int64_t size = 0;
    size_t due = 0;

    if (database_query(chain->db,
                       "SELECT b.position, (SELECT time_us FROM records r WHERE r.position = b.position),"
                       " CAST(length(b.content) AS BIGINT) + length(b.attachments) FROM bodies b ORDER BY "
                       "b.position LIMIT $1",
                       PARAMETERS(SQL_INTEGER(STEP_BODIES)), &oldest, err) < 0)
        return -1;
    for (; due < oldest.count && size < STEP_BODY_BYTES && rows_at(&oldest, due)[TIME_US].integer < cutoff_us;
         due++)
        size += rows_at(&oldest, due)[SIZE].integer;
    if (due == 0)
        return holders_release_stale(chain->db, MIN(cutoff_us, clock_wall_us() - STALE_US), err);

    struct record prune = {.kind = RECORD_PRUNE, .number = rows_at(&oldest, due - 1)[POSITION].integer};
    if (database_execute(chain->db, "DELETE FROM bodies WHERE position <= $1",
                         PARAMETERS(SQL_INTEGER(prune.number)), err) < 0 ||
        holders_release(chain->db, HOLDER_BODY, 0, prune.number, err) < 0 ||
        chain_append(chain, &prune, &(struct details){.before_us = cutoff_us}, NULL, 0, err) < 0)
        return -1;
    return 1;
}

int retention_step(struct chain *chain, int64_t *pass_cutoff_us, int64_t cutoff_us, struct error *err)
{
    bool under_way = *pass_cutoff_us != 0;

    /* A cutoff that moved with the clock would never let a pass end on a busy log. */
    if (under_way)
        cutoff_us = MIN(cutoff_us, *pass_cutoff_us);

    int removed = chain_begin(chain, err) < 0 ? -1 : remove_oldest(chain, cutoff_us, err);
    if (removed < 0 || chain_commit(chain, err) < 0) {
        chain_rollback(chain);
        return -1;
    }
    *pass_cutoff_us = removed ? cutoff_us : 0;
    if (under_way && !removed)
        wal_empty(chain->db->wal);
    return removed;
}

int retention_reach(struct database *db, int64_t *position, struct error *err)
{
    return database_integer(db, "SELECT max(number) FROM records WHERE kind = 'prune' AND " IS_LABELLED(""),
                            NO_PARAMETERS, position, err);
}
