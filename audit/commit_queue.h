/*
 * The link to the scheduler. Tenants take turns. Small requests that wait together share one commit, and none
 * is answered before it. A large one goes in steps, each in a transaction of its own, with the small ones
 * between. What cannot be stored is refused if nothing has run yet, and otherwise tried again until it is
 * durable.
 */
#pragma once

#include "audit/handler.h"
#include "common/loop.h"
#include "protocol/role.h"

/*
 * `log` is borrowed. `after_work` is called whenever answers have left, for what can wait until then. A
 * malformed request fails the role.
 */
struct commit_queue *commit_queue_new(struct role *role, struct audit_log *log, loop_callback *after_work,
                                      void *context);
/* Takes over `fd`, which replaces any earlier link. */
void commit_queue_attach(struct commit_queue *queue, int fd);
void commit_queue_delete(struct commit_queue *queue);
