/*
 * All that the scheduler knows and decides. Nothing in this folder does I/O or reads a clock: the time is an
 * argument, and what has to be sent is a return value. job_step.c is the place to start reading.
 */
#pragma once

#include "broker/scheduler/core/backlog_throttle.h"
#include "broker/scheduler/core/job.h"

struct core {
    struct settings *settings;
    LIST_HEAD(, tenant) tenants;
    TAILQ_HEAD(job_list, job) jobs; /* oldest first */
    struct table jobs_by_id;
    struct sessions sessions;
    struct worker_list workers;
    struct gate_queue gate_queue;
    struct fair_queue *slot_queue;
    struct boosts boosts;
    struct backlog_throttle throttle;
    int64_t last_number; /* of a job or a session */
    struct histogram time_in_state[JOB_STATE_COUNT];
    struct histogram total_time;
};

void core_init(struct core *core);
/* Takes over the reference to `settings`. */
void core_configure(struct core *core, struct settings *settings);
/* Every job must be gone. */
void core_release(struct core *core);

/* Of the tenant's next job with this profile. */
struct demand core_describe_demand(const struct tenant *tenant, const char *profile);
/* The job whose turn it is, which must get EVENT_GATE_FREE at once; NULL if none may go. */
struct job *core_next_for_gate(struct core *core);
/* The same for EVENT_SLOT_FREE. */
struct job *core_next_for_slot(struct core *core);
