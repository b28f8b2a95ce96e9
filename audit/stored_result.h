/* The wire result of a finished job: the one that was stored, or one that says why there is none. */
#pragma once

#include "audit/chain/record.h"

/* The result and its files. If retention removed them, a `lost` result that says so. */
int stored_result_load(struct database *db, const struct record *finish, struct body *body,
                       struct error *err);
/* Appends a whole result for the job of `admit`, which ended without one. */
void stored_result_invent(struct buffer *out, const struct record *admit, struct bytes meta,
                          const char *status, const char *why);
