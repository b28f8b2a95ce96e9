/*
 * How a tenant with a backlog gives way to quiet tenants. It has a backlog while more of its jobs are ready
 * than the fleet has slots. A tenant is quiet for some seconds after one of its jobs got a pass
 * (precedence.h), unless it has had a backlog since.
 *
 *   While a tenant is quiet    the executor has a backlog's jobs step back
 *   ... and runs nothing       a backlog that has a slot leaves another free
 *   While a pass is held       it leaves more slots free, and its requests wait at the broker and the gate
 *
 * A slot that a backlog leaves free is still shared by fair.h's order: see FAIR_YIELDING.
 */
#pragma once

#include "broker/scheduler/task.h"

/* What holds for one turn of the scheduler's loop. */
struct courtesy {
    bool has_quiet_tenant;
    bool keeps_a_slot; /* for a quiet tenant that has none */
};

void courtesy_on_arrival(struct task *task, int64_t now_us);
void courtesy_on_start(const struct task *task);
/* Call before starting any work. Has the scheduler woken when a backlog may go on. */
void courtesy_advance(struct scheduler *scheduler, int64_t now_us);

/* How many of the fleet's slots this tenant must leave free. */
int64_t courtesy_count_kept_slots(const struct tenant *tenant);
/* Whether the broker and the gate should leave this tenant's requests waiting. */
bool courtesy_holds_back(const struct tenant *tenant);
/* Whether this tenant's jobs should leave the processor to the roles. */
bool courtesy_steps_back(const struct tenant *tenant);
