/* Requests that are answered from the audit store. A tenant has only a few there at once, to delay no other.
 */
#pragma once

#include "broker/scheduler/pending_reply.h"

/*
 * Takes over the reply. It gets the result that is stored under its id, as soon as there is one; for op
 * `results`, the next after its cursor. If there is no such job it gets `fallback`, which is consumed; with
 * NULL, the answer that it has prepared, if any.
 */
void result_query_start(struct pending_reply *reply, struct result *fallback);
/* Asks again after a while. */
void result_query_retry(struct pending_reply *reply, int64_t delay_us);
/* `on_unfinished` takes over a reply whose job is in the store without a result. */
void result_queries_advance(struct tenant *tenant, void (*on_unfinished)(struct pending_reply *reply),
                            int64_t now_us);
/* A new refusal of an id that another request has used. */
struct result *result_conflict(struct pending_reply *reply);
