/*
 * A job as the scheduler holds it, from its arrival to its one final answer. It moves through the states
 * below in order, and may skip some. Nothing runs before the sink has stored the admission, and no caller
 * gets a result before the sink has stored that too.
 */
#pragma once

#include "broker/scheduler/caller.h"
#include "broker/scheduler/fair.h"
#include "broker/scheduler/precedence.h"
#include "protocol/token.h"

enum task_state {
    TASK_HELD, /* behind an earlier job of its session */
    TASK_AWAITING_GATE,
    TASK_AT_GATE,
    TASK_ADMITTING,
    TASK_AWAITING_SLOT,
    TASK_RUNNING,
    TASK_FINISHING,
    TASK_STATE_COUNT
};

struct task {
    TAILQ_ENTRY(task) next;
    TAILQ_ENTRY(task) of_account;
    TAILQ_ENTRY(task) of_lease;
    struct tenant *tenant;
    struct account *account;
    enum task_state state;
    int64_t arrived_us;
    int64_t state_since_us;
    int64_t number;
    char ticket[TOKEN_SIZE];

    struct message *request; /* the broker's */
    json_t *fields;
    enum operation op;
    bool pushed;
    int64_t size;
    char *profile;
    json_t *limits;
    char session[TOKEN_SIZE]; /* "" for none */
    struct lease *lease;      /* set while it has a place in the session's order */

    struct caller_list callers;
    int64_t submitter_ref; /* the caller that brought it, which alone gets its output; 0 for none */
    bool waiting;          /* counted in the tenant's queue */
    struct event *deadline;
    struct fair_item turn;
    struct pass pass;
    struct worker *worker;
    LIST_HEAD(, host_call) calls;
    int64_t last_call;

    struct message *verdict; /* the analyzer's; NULL if there was nothing to analyse, or the gate failed */
    bool rejected;
    json_t *ending; /* what it ends as, instead of running or, if it runs, instead of `cancelled` */
    struct errand errand;
    struct bytes *errand_parts;
    size_t errand_part_count;
    struct buffer result_text;
    struct message *report; /* the executor's result, which holds the files */
};

/* What a new task needs besides its request. */
struct task_plan {
    struct account *account;
    const char *profile;
    json_t *limits;      /* consumed */
    struct lease *lease; /* or NULL */
};

/* Takes over the request and its caller. */
void task_start(struct caller *caller, struct message *request, const struct task_plan *plan);
/* By the `user` and `id` of a request's fields. */
struct task *task_find(const struct tenant *tenant, const json_t *fields);
/* Takes over a caller that repeats, fetches or cancels the job. */
void task_join(struct task *task, struct caller *caller);
void task_enter(struct task *task, enum task_state state);

/* The task is first in its session, or has none. */
void task_seek_verdict(struct task *task);
/* The gate is done with it: `verdict` or `ending` is set, unless there was nothing to analyse. */
void task_admit(struct task *task);
/* Records and then delivers the result of an admitted task. Consumes `result`, and `report`, which may be
 * NULL. */
void task_finish(struct task *task, json_t *result, struct message *report);
/*
 * Ends it as `result`, which is consumed, at the first moment that keeps the record whole. A running job is
 * interrupted, and keeps its own result if it ends first. The task may be gone on return.
 */
void task_stop(struct task *task, json_t *result);
/* As task_stop, with the status `cancelled`. */
void task_cancel(struct task *task, const char *why);
void task_delete(struct task *task);

/* A new list of the tickets that the sink may hold as unfinished. */
json_t *tasks_list_tickets(const struct scheduler *scheduler);
