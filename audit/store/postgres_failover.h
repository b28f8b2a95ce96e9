/* What a writer does before it trusts a server, which may be a standby, or a replica that was promoted. */
#pragma once

#include "audit/store/postgres_session.h"

/* Fails for a standby, and for a server that its operator has made read-only. */
int postgres_check_primary(struct postgres_session *session, struct error *err);
/* It starts at 1, and each promotion takes a higher one. */
int postgres_read_timeline(struct database *db, int64_t *timeline, struct error *err);
/*
 * Moves the sequence `positions` past every number that an earlier primary can have given out. Clients keep
 * positions as cursors, and would skip a new result that got a lower one. Call it outside any transaction.
 */
int postgres_advance_positions(struct database *db, int64_t timeline, struct error *err);
/*
 * Returns once all that can be read here has reached the synchronous standbys. A commit that was interrupted
 * while it waited for them is visible all the same, and a request that found it would be answered without any
 * wait. `format` gets the log's version, or 0 if the server lacks what a writer stores as it starts.
 */
int postgres_await_standbys(struct database *db, int64_t *format, struct error *err);
/* Makes the commit of the open transaction wait for the synchronous standbys, even if it only reads. */
int postgres_await_standbys_at_commit(struct database *db, struct error *err);
