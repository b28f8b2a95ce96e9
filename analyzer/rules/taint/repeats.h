/*
 * In a session a name may have many definitions, and each may call another such name. Making the same
 * deferred call only once keeps those numbers from multiplying.
 */
#pragma once

#include "analyzer/rules/taint/run.h"

struct made_call;

/* If the call has been made, gives it that one's result. If not, pass `made` on once it has been run. */
bool repeats_find(struct taint_run *run, struct taint_call *call, struct made_call **made);
void repeats_finish(struct made_call *made, const struct taint_call *call);
