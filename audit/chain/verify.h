/* Checking a chain: each record's hash, its link to the one before, its body, and the heads that were signed.
 */
#pragma once

#include "audit/chain/head.h"

struct chain_summary {
    int64_t records;
    int64_t jobs;
    int64_t pruned_bodies;
    int64_t last_pruned_us;       /* when the newest of them was written */
    const struct head *last_head; /* NULL when there is none for this writer */
};

/*
 * Sorts `heads`, which must have been read before this call, and may hold other writers' too. At the first
 * damage it fails with err->number EBADMSG and a message that names the record.
 */
int verify_chain(struct database *db, const char *writer, struct heads *heads, struct chain_summary *summary,
                 struct error *err);
/* Fails in the same way if the indexes, by which jobs are found, disagree with the records. */
int verify_indexes(struct database *db, struct error *err);
