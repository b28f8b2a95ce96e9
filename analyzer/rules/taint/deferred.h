/* Calls that a function leaves to its callers, since only they know what it runs. */
#pragma once

#include "analyzer/rules/taint/run.h"

struct made_call;

/*
 * After calls_run: leaves it to the function's callers to run what the target's inputs turn out to be.
 * `result` identifies the call. `trusted` is as in struct deferred_call.
 */
void deferred_add(struct taint_run *run, struct taint_call *call, struct taint_root *result,
                  const char *trusted);

/*
 * In a session a name may have many definitions, and each may call another such name. Making the same call
 * only once keeps those numbers from multiplying. If the call has been made, this gives it that one's result.
 * If not, run it, and pass `made` to deferred_finish.
 */
bool deferred_was_made(struct taint_run *run, struct taint_call *call, struct made_call **made);
void deferred_finish(struct made_call *made, const struct taint_call *call);
