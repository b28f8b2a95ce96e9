/* Removing old bodies. A `prune` record says how far, so a body that anyone else removed is still missed. */
#pragma once

#include "audit/chain.h"

/*
 * In one small transaction of its own, removes the oldest bodies recorded before `cutoff_us`. Returns 1 if
 * more are due, else 0, or -1.
 */
int retention_step(struct chain *chain, int64_t cutoff_us, struct error *err);
/* The position up to which retention has removed bodies. */
int retention_reach(struct database *db, int64_t *position, struct error *err);
