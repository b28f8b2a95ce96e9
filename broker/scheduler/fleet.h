/*
 * The executors: this host's, and those of workers elsewhere, which share the link to the gateway. A job is
 * sent to one executor, once. If that executor goes, the job is `lost` and its sessions end.
 */
#pragma once

#include "broker/scheduler/lease.h"

struct worker {
    TAILQ_ENTRY(worker) next;
    struct scheduler *scheduler;
    int64_t number; /* the gateway's; 0 for this host's executor */
    char *name;
    json_t *profiles; /* the names that it offers; NULL for all */
    bool leaving;     /* it takes no new work, but its sessions go on */
    int64_t slots;
    int64_t busy;
    int64_t sessions;
    struct table tasks; /* by number */
};

struct fleet {
    struct link *executor;
    struct link *gateway;
    TAILQ_HEAD(, worker) workers;
    struct fair_queue *queue;
};

void fleet_attach_executor(struct scheduler *scheduler, int fd);
void fleet_attach_gateway(struct scheduler *scheduler, int fd);
/* Every task must be gone. */
void fleet_release(struct fleet *fleet);

int64_t fleet_count_slots(const struct fleet *fleet);

/* Has an admitted task wait for a slot. */
void fleet_enqueue(struct task *task);
/* Starts as many waiting tasks as there are slots for. */
void fleet_advance(struct scheduler *scheduler);
void fleet_interrupt(struct task *task);
void fleet_close_session(struct lease *lease);
/* Consumes `header`. */
void fleet_send(const struct worker *worker, json_t *header, const struct bytes *parts, size_t part_count);
