/*
 * A client's request that awaits its one answer. A job outlives its callers: they all go with the broker, and
 * any number can join it by its id. One whose job is not in this process is answered from the audit store.
 */
#pragma once

#include "broker/scheduler/tenant.h"
#include "protocol/request.h"

struct caller {
    LIST_ENTRY(caller) next;
    TAILQ_ENTRY(caller) in_list;
    struct caller_list *list; /* where it waits, if anywhere */
    struct tenant *tenant;
    int64_t ref;
    enum operation op;
    json_t *header; /* the broker's */
    const json_t *fields;
    char *meta;
    int64_t size;
    bool pushed;
    bool resumed;
    bool counted; /* in the tenant's `callers` */

    /* While it asks the store. */
    json_t *fallback; /* the answer if the store has no such job */
    struct errand errand;
    struct event *timer;
    int64_t until_us;
};

/* From the broker's `request` or `resume`. */
struct caller *caller_new(struct tenant *tenant, const struct message *message);
/* Without an answer. */
void caller_delete(struct caller *caller);
/* To the end of `list`, or with NULL out of any. */
void caller_move(struct caller *caller, struct caller_list *list);
/* Counts it against the tenant's bounds. If they are reached, refuses it and returns false. */
bool caller_may_wait(struct caller *caller);

/* Each of these answers and deletes the caller. */
void caller_reply(struct caller *caller, const struct bytes *parts, size_t part_count);
/* Consumes `result`, and gives it the caller's id and meta. */
void caller_answer(struct caller *caller, json_t *result);
/* For a pushed job whose result will come from the store. */
void caller_release_pushed(struct caller *caller);

/* Sends a message that comes before the result. */
void caller_send_event(const struct caller *caller, struct bytes text, bool droppable);
