/* One writer's chain: transactions that append records to it. */
#pragma once

#include "audit/chain/details.h"

/* The end of a chain. */
struct tip {
    int64_t sequence; /* 0 for an empty chain */
    char hash[HASH_SIZE];
};

/* Fill the first three members, and `committed` if a signed head is known. */
struct chain {
    struct database *db;
    const char *writer;
    /* A service and any number of `lockgate run` may write one chain. What is unfinished names which began
     * it. */
    const char *instance;
    struct tip committed;
    struct tip appended; /* in the open transaction */
    bool tip_checked;    /* against the store, since the last failure */
    int64_t added_bytes; /* about what all appends so far take in the store, committed or not */
};

/*
 * If the store lacks what is known to have been committed, the chain goes on from what is known. A cut or a
 * rewriting then stays visible for good, instead of being covered by new records.
 */
int chain_begin(struct chain *chain, struct error *err);
/* Fills in the record's position, writer, sequence and time. `details` may be NULL; `parts` are its body. */
int chain_append(struct chain *chain, struct record *record, const struct details *details,
                 const struct bytes *parts, size_t part_count, struct error *err);
/* The same, with the body's row, or NULL. */
int chain_append_row(struct chain *chain, struct record *record, const struct details *details,
                     const struct body_row *body, struct error *err);
int chain_commit(struct chain *chain, struct error *err);
/* After any failure of those above, or of a statement between them. */
void chain_rollback(struct chain *chain);
