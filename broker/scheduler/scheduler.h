/*
 * The scheduler's state. A request goes through these parts in turn:
 *
 *   intake.c     checks it against policy.c, and against the tenant.c's quotas and bounds
 *   task.c       holds it as a job; lease.c keeps it in its session's order
 *   screening.c  has the analyzer check it
 *   recorder.c   has the audit sink store its admission.c, and later its result
 *   fleet.c      gives it a slot; outcome.c and host_call.c handle what the executor reports
 *   caller.c     answers the client; handover.c does so for a pushed job, question.c from the store
 *
 * At the gate and for slots, fair.c decides whose turn it is, and courtesy.c when a backlog has to wait.
 *
 * Callbacks only move things between queues and call scheduler_wake. Work is started in one place, in role.c.
 */
#pragma once

#include "broker/scheduler/courtesy.h"
#include "broker/scheduler/fleet.h"
#include "broker/scheduler/screening.h"
#include "common/clock.h"
#include "protocol/histogram.h"
#include "protocol/role.h"

/* While more than this is unsent to the broker, no job starts. */
#define MAX_BROKER_BACKLOG (256 * MIB)

enum {
    /* How often the store is asked for what another broker may have written. */
    STORE_POLL_US = 250 * US_PER_MS
};

enum drain {
    DRAIN_NONE,
    DRAIN_WAITING,
    DRAIN_OVERDUE
};

struct scheduler {
    struct role *role;
    struct event_base *loop;
    json_t *settings;
    bool gate;
    struct window queue_bounds; /* for each tenant */
    int64_t queue_wait_us;

    struct link *broker;
    struct link *monitor;
    struct screening screening;
    struct recorder recorder;
    struct fleet fleet;
    struct precedence precedence;
    struct courtesy courtesy;

    LIST_HEAD(, tenant) tenants;
    LIST_HEAD(, caller) callers;
    struct task_list tasks;
    struct table tasks_by_id;
    struct leases leases;
    int64_t last_number;
    struct histogram time_in_state[TASK_STATE_COUNT];
    struct histogram total_time;

    struct event *wake;
    struct event *alarm;
    int64_t alarm_at_us; /* 0 while it is off */
    enum drain drain;
    struct event *drain_timer;
};

/* Has whatever can start now started, before the loop sleeps again. */
void scheduler_wake(struct scheduler *scheduler);
void scheduler_wake_at(struct scheduler *scheduler, int64_t at_us);
/* A link to another role, whose callbacks get the scheduler. */
struct link *scheduler_link(struct scheduler *scheduler, int fd, void (*on_message)(void *, struct message *),
                            void (*on_close)(void *, const struct error *));
