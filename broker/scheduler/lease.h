/*
 * A session as the scheduler holds it: whose it is, where its sandbox is, how long it may live, and the order
 * of its jobs. One job at a time goes to the gate, since each block is checked with what the last one bound.
 */
#pragma once

#include "broker/scheduler/task.h"

struct lease {
    TAILQ_ENTRY(lease) next;
    char id[TOKEN_SIZE];
    int64_t number;
    struct tenant *tenant;
    char *user;
    json_t *opened;        /* the fields that are fixed for its life, always with `profile` */
    json_t *context;       /* the gate's */
    struct worker *worker; /* NULL until its `open` runs */
    struct task_list tasks;
    bool is_open;
    bool close_asked;
    char *end_reason; /* NULL while it lives */

    int64_t opened_us;
    int64_t expires_us;
    int64_t idle_us;
    bool ends_idle; /* what the timer is set for */
    struct event *timer;
};

TAILQ_HEAD(lease_list, lease);

struct leases {
    struct table by_id;
    struct lease_list live;
    struct lease_list ended; /* the latest, only to tell their users why */
    size_t ended_count;
};

/* For a task with op `open`, which must enter it at once. */
struct lease *lease_new(struct tenant *tenant, const json_t *fields, const char *profile);
/* The live session that a request names, if it is that tenant's and user's. Else NULL, and a new refusal. */
struct lease *lease_find(struct tenant *tenant, const json_t *fields, json_t **refusal);
/* The sandbox is there: starts the clocks. */
void lease_open(struct lease *lease);
/* Destroys the sandbox and stops its jobs. `reason` continues "The session has ended: ". */
void lease_end(struct lease *lease, const char *reason);
/* Ends those on `worker` or, with NULL, those that the settings no longer allow. */
void leases_end(struct scheduler *scheduler, const struct worker *worker, const char *reason);
/* Every task must be gone. */
void leases_release(struct leases *leases);

/* Returns whether the task may go on at once. If not, it gets task_seek_verdict later. */
bool lease_enter(struct lease *lease, struct task *task);
/* Lets the next job go on. Accepts a task that has no place in a session. */
void lease_leave(struct task *task);
/* Carries out an admitted `close` or `extend`, and returns its new result. */
json_t *lease_apply(struct task *task);
/* Adds `session` to the result, if the task has one. */
void lease_describe(const struct task *task, json_t *result);
