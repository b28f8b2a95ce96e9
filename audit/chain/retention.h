/* Removing old bodies. A `prune` record says how far, so a body that anyone else removed is still missed. */
#pragma once

#include "audit/chain/chain.h"

/* Start as {0}. */
struct retention_pass {
    int64_t cutoff_us; /* 0 between passes */
};

/*
 * In one small transaction of its own, removes the oldest bodies recorded before `cutoff_us`, or before the
 * cutoff that the pass started with. Returns 1 while the pass goes on, else 0, or -1.
 */
int retention_step(struct chain *chain, struct retention_pass *pass, int64_t cutoff_us, struct error *err);
/* The position up to which retention has removed bodies. */
int retention_reach(struct database *db, int64_t *position, struct error *err);
