/*
 * A client's request that awaits its one answer. A job outlives these: they all go with their front end, and
 * any number can join a job by its id. One whose job is not in this process is answered from the audit store.
 */
#pragma once

#include "broker/scheduler/scheduler.h"

struct pending_reply {
    LIST_ENTRY(pending_reply) next;
    TAILQ_ENTRY(pending_reply) in_list;
    struct reply_list *list; /* where it waits, if anywhere */
    struct tenant *tenant;
    struct request_message arrival; /* without a payload; of its request, only what a query needs */
    struct arena memory;            /* what that points to */
    bool counted;                   /* in the tenant's `replies` */
    bool is_submitter;              /* it brought its job, and so it alone gets the output */
    bool not_found;                 /* see reply_message */
    bool conflict;                  /* likewise */
    struct buffer answer;           /* see pending_reply_prepare */
    enum status answer_status;
    /* For one that was pushed. */
    struct audit_request *refusal_request;
    struct bytes refusal;
    int64_t deferred_cursor; /* where the audit role has kept it, if it was deferred; else 0 */

    /* Kept by result_query.c. */
    struct audit_request *audit_request;
    void (*on_unfinished)(struct pending_reply *reply);
    struct timer *timer;
    int64_t until_us;
};

struct pending_reply *pending_reply_new(struct tenant *tenant, const struct request_message *arrival);
/* Without an answer. */
void pending_reply_delete(struct pending_reply *reply);
/* To the end of `list`, or with NULL out of any. */
void pending_reply_move(struct pending_reply *reply, struct reply_list *list);
/* Counts it against the tenant's bounds. If they are reached, refuses it and returns false. */
bool pending_reply_may_wait(struct pending_reply *reply);

/* Keeps `result`, with this request's id and meta, as the answer for the time being. */
void pending_reply_prepare(struct pending_reply *reply, struct result *result);
/* Sends a message that comes before the result. */
void pending_reply_send_event(const struct pending_reply *reply, struct bytes text, bool droppable);

/*
 * Each of these takes the reply over. This one consumes `result`; with NULL it sends the prepared one. If the
 * request was pushed, that is recorded first, and goes to consumers from the log.
 */
void pending_reply_answer(struct pending_reply *reply, struct result *result);
/* With a result from the store and its files; or with none, for a pushed job that has been admitted. */
void pending_reply_send(struct pending_reply *reply, const struct bytes *parts, size_t part_count,
                        struct message *owner);
