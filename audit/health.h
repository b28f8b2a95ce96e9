/*
 * Whether new jobs can be recorded. Commits tell, and so does a probe of the store: often while jobs are
 * refused, since none may come to show that it works again, and seldom otherwise.
 */
#pragma once

#include "audit/handler.h"
#include "common/loop.h"
#include "protocol/role.h"

/* `log` is borrowed. `on_probe` is called after each probe. */
struct health *health_new(struct role *role, struct audit_log *log, loop_callback *on_probe, void *context);
/* Copies `refusal`, which is NULL when a new job could be recorded. */
void health_set(struct health *health, const char *refusal);
/* Sends a `health` message, unless the last one said the same. */
void health_report(struct health *health, struct link *link);
/* Makes the next report unconditional. */
void health_repeat(struct health *health);
void health_delete(struct health *health);
