/*
 * Which jobs are at the gate, and which goes next. A tenant may have a small job and a large one there. The
 * two kinds are bounded apart, so a small job never waits for a large one.
 *
 * When the analyzer dies over several jobs, any of them may be the cause, so each goes again alone.
 */
#pragma once

#include "broker/scheduler/core/fair.h"
#include "common/table.h"

enum gate_lane {
    GATE_LANE_SMALL,
    GATE_LANE_LARGE,
    GATE_LANE_ALONE,
    GATE_LANE_COUNT
};

enum {
    /* Of code, uploaded modules and the changes to a session's context, together. */
    GATE_MAX_SMALL_SIZE = 32 * 1024,
    /* Over all tenants. They bound the analyzer's threads and memory. */
    GATE_MAX_SMALL_JOBS = 8,
    GATE_MAX_LARGE_JOBS = 2
};

struct gate_queue {
    struct fair_queue *turns;
    struct table jobs; /* those at the gate, by number */
    int64_t at_gate[GATE_LANE_COUNT];
    int64_t suspects; /* jobs that go alone, at the gate or waiting for it */
};

struct job;
struct tenant;

/* As the job enters and leaves JOB_AWAITING_GATE or JOB_AT_GATE. */
void gate_queue_enter(struct job *job);
void gate_queue_leave(struct job *job);
/* Whether there is room for one more of this tenant's jobs. `lane` is as fair.h names it. */
bool gate_queue_has_room(const struct tenant *tenant, const char *lane);
int64_t gate_queue_count_at_gate(const struct gate_queue *queue);
