/*
 * Storing a body. A small one goes into its row. Of a large one the chunks are stored first, a step in each
 * transaction, and the last step shares its transaction with the row. The store keeps count of how far it has
 * come, so after a rollback, a commit in doubt or a failover it goes on from what is really there.
 */
#pragma once

#include "audit/chain/chunks.h"

/* Start as {0}. One that only has `parts` and `count`, and takes no step, keeps any size in its row. */
struct body_writer {
    const struct bytes *parts;
    size_t count;
    struct holder holder;
    bool bound; /* to its row. Whoever rolls that transaction back clears this. */

    struct LIST_OF(struct chunk) chunks; /* that have been cut so far */
    struct buffer manifest;              /* up to them */
    size_t next_part;
    struct bytes uncut; /* of the part before that */
    size_t inline_bytes;
    struct buffer packed;
    struct arena memory;
};

/* Returns STEP_AGAIN, 0 once the row may be added, or -1. The parts are borrowed, and the same each time. */
int body_writer_step(struct body_writer *writer, struct chain *chain, const char *tenant,
                     const struct bytes *parts, size_t count, struct error *err);
/* Appends the record with this body. */
int body_writer_append(struct body_writer *writer, struct chain *chain, struct record *record,
                       const struct details *details, struct error *err);
/* For a row of another table: what to put in it, and what to call once it is there. */
struct body_row body_writer_row(struct body_writer *writer);
int body_writer_bind(struct body_writer *writer, struct chain *chain, const char *state, int64_t position,
                     struct error *err);
/* Leaves to the sweep any chunks that it stored for no row. */
void body_writer_release(struct body_writer *writer, struct sweep *sweep);
