/* Removing old bodies. A `prune` record says how far, so a body that anyone else removed is still missed. */
#pragma once

#include "audit/chain/chain.h"

/*
 * In one small transaction of its own, removes the oldest bodies recorded before `cutoff_us`, or before the
 * cutoff that the pass started with, which it keeps in `pass_cutoff_us`; that is 0 between passes. Returns 1
 * while the pass goes on, else 0, or -1. Their chunks are left to the sweep (chunks.h).
 */
int retention_step(struct chain *chain, int64_t *pass_cutoff_us, int64_t cutoff_us, struct error *err);
/* The position up to which retention has removed bodies. */
int retention_reach(struct database *db, int64_t *position, struct error *err);
