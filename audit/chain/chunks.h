/*
 * The chunks of large bodies, each stored once for its tenant. A body has a holder, and a row in `chunk_uses`
 * for each of its chunks. So one small write takes or gives up all of them, and the sweep then frees, a few
 * at a time, the chunks that have lost their last use. A holder's state goes
 *
 *     writing -> body or deferred -> released          or  writing -> released
 */
#pragma once

#include "audit/chain/chain.h"

#define HOLDER_BODY "body"
#define HOLDER_DEFERRED "deferred"
/* A condition on `holders`: its deferred job was deleted by hand. */
#define HOLDER_IS_ORPHANED \
    "state = 'deferred' AND NOT EXISTS (SELECT 1 FROM deferred d WHERE d.position = holders.position)"

struct chunk {
    struct bytes content;
    char digest[HASH_SIZE];
};

/* As its row has it. */
struct holder {
    int64_t id;
    int64_t chunk_count; /* that it has taken */
    int64_t added_bytes;
};

/* Call first in each transaction. If the store has no such holder being written, it becomes a new one. */
int holder_open(struct chain *chain, struct holder *holder, struct error *err);
/* The id of the stored chunk, or 0. */
int chunk_find(struct database *db, const struct chunk *chunk, int64_t *id, struct error *err);
/* Stores the chunk first if `id` is 0. */
int holder_take(struct database *db, struct holder *holder, const char *tenant, const struct chunk *chunk,
                int64_t id, struct error *err);
int holder_save(struct database *db, const struct holder *holder, struct error *err);
/* Gives it to the row at `position`, in the transaction that adds that row. */
int holder_bind(struct database *db, int64_t id, const char *state, int64_t position, struct error *err);
/* In the transaction that deletes the rows from `first` to `last`. */
int holders_release(struct database *db, const char *state, int64_t first, int64_t last, struct error *err);
/* Those that any writer last wrote to before this time, and left unfinished. Returns 1 if there are any. */
int holders_release_stale(struct database *db, int64_t before_us, struct error *err);

/* Start as {0}. */
struct sweep {
    bool due;
    struct LIST_OF(int64_t) abandoned;
    struct arena memory;
};

/* For a holder whose request has ended, or an orphaned one. It is safe: one that has its row stays bound. */
void sweep_abandon(struct sweep *sweep, int64_t holder);
/* One small transaction of its own. Returns STEP_AGAIN, or 0 once nothing is left and it is not due, or -1.
 */
int sweep_step(struct sweep *sweep, struct chain *chain, struct error *err);
void sweep_release(struct sweep *sweep);
