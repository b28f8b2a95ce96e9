/* The wire result of a finished job: the one that was stored, or one that says why there is none. */
#pragma once

#include "audit/chain/recorded_job.h"

/* Loads one step more of the result and its files. If retention removed them, a `lost` result that says so.
 */
int stored_result_load(struct database *db, const struct record *finish, struct body *body,
                       struct error *err);
/* Appends a whole result for a job that ended without one. */
void stored_result_invent(struct buffer *out, const struct recorded_job *job, struct bytes meta,
                          enum status status, const char *why);
/*
 * A stored result ends in the client's `meta`, which is any JSON text, even one that jansson refuses. Returns
 * that text, and appends the result without it to `rest`.
 */
struct bytes stored_result_split(struct bytes result, struct buffer *rest);
/* A new object, without `meta`. NULL for none, and for damage, which is for `audit verify` to report. */
json_t *stored_result_parse(struct bytes result);
