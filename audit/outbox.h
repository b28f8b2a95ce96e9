/*
 * The results of pushed jobs. A cursor is the position of a finish record. The table `outbox` lists the
 * results that have not been handed over, and each change to it is a record in the chain.
 */
#pragma once

#include "audit/handler.h"

/* Call before appending a pushed job's finish record, so that no cursor can pass it before it is committed.
 */
int outbox_keep_order(struct database *db, struct error *err);
int outbox_add(struct database *db, const struct record *finish, struct error *err);

log_handler handle_claim, handle_unclaim, handle_next;
