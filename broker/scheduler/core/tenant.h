/* What each tenant and each of its users has under way and has spent, and the bounds on that. */
#pragma once

#include "broker/scheduler/core/gate_queue.h"
#include "broker/scheduler/core/priority_boost.h"
#include "broker/scheduler/core/quota.h"
#include "common/table.h"
#include "protocol/broker_messages.h"

/* A job's place among those of its tenant that have no slot yet. */
struct queue_place {
    TAILQ_ENTRY(queue_place) next;
    struct account *account; /* NULL while it is not in the queue */
    int64_t size;
    bool pushed;
    void *owner;
};

/* Exists while the user has jobs or sessions, or a quota that has not come back yet. */
struct account {
    TAILQ_ENTRY(account) next;
    char *user;
    struct spending spending;
    struct window waiting;
    TAILQ_HEAD(queue_places, queue_place) places;
};

TAILQ_HEAD(reply_list, pending_reply);

/* A tenant that is removed from the settings stays here, so that nothing which points to it dangles. */
struct tenant {
    LIST_ENTRY(tenant) next;
    struct core *core;
    char *name;
    const struct tenant_settings *settings; /* NULL once removed */
    struct quota quota;
    struct quota user_quota;
    struct spending spending;
    struct table accounts_by_user;
    TAILQ_HEAD(, account) accounts;

    struct window waiting; /* jobs that have no slot yet */
    int64_t waiting_users;
    int64_t at_gate[GATE_LANE_COUNT];
    int64_t admitting;
    int64_t admitted; /* and waiting for a slot */
    int64_t running;
    int64_t working;       /* those of them that hold a slot */
    int64_t held_size;     /* of the requests and results of jobs that have left the queue */
    bool congested;        /* its clients or the audit log are behind with its results, so it starts no job */
    int64_t bulk_until_us; /* see backlog_throttle.h */
    bool moves_bulk;
    bool is_past_burst;
    struct boost_tally boosts;
    int64_t quiet_until_us;
    int64_t results[STATUS_COUNT];
    double cpu_seconds;

    /* Kept by the files outside this folder. */
    struct window replies;       /* requests that wait for an answer without being a job */
    struct reply_list queries;   /* those that are to ask the audit role next */
    struct reply_list followers; /* those that wait for a pushed job's result */
    bool has_new_result;         /* of a pushed job, since those last asked */
    int64_t open_queries;
    size_t last_query_size;
    unsigned unread;          /* 1 << each front end that has last said so: see congestion_message */
    struct window unrecorded; /* pushed requests whose refusal or deferral is being stored */
    struct audit_request *resume_request;
    int64_t resume_cursor; /* of the last deferred job that was taken up again */
    bool resumed_all;
    struct window uncredited[FRONTEND_COUNT][2]; /* by whether they were pushed */
    int64_t refused_at_us;                       /* for its load; 0 for never */
    int64_t next_credit_us[FRONTEND_COUNT];
    struct result_delivery *delivery;
};

/* Makes it if need be, without settings: during a reload the broker knows a new tenant first. */
struct tenant *tenant_named(struct core *core, const char *name);
void tenant_delete(struct tenant *tenant);
struct account *tenant_account(struct tenant *tenant, const char *user, int64_t now_us);

/* These give NULL, or a new `throttled` result. */
struct result *tenant_check_quotas(struct tenant *tenant, struct account *account, int64_t now_us);
struct result *tenant_check_budgets(struct tenant *tenant, struct account *account, unsigned budgets,
                                    int64_t now_us);
struct result *tenant_check_sessions(const struct tenant *tenant, const struct account *account);
void tenant_charge(struct tenant *tenant, struct account *account, struct charge charge, int64_t now_us);

/* Whether `used` stays within the `queue` settings with one more of `size`. An empty one always does. */
bool tenant_has_room(const struct tenant *tenant, const struct window *used, int64_t size);
/* The owner of the newest place of the user who holds most, if that is more than the newcomer would; or NULL.
 */
void *tenant_choose_to_evict(const struct tenant *tenant, const struct account *newcomer, int64_t size);
void tenant_enqueue(struct tenant *tenant, struct account *account, struct queue_place *place);
/* Accepts a place that is not in the queue. */
void tenant_dequeue(struct tenant *tenant, struct queue_place *place);
