/* What each tenant and each of its users has under way and has spent, and the bounds on that. */
#pragma once

#include <sys/queue.h>

#include "broker/scheduler/handover.h"
#include "broker/scheduler/precedence.h"
#include "broker/scheduler/quota.h"
#include "common/table.h"
#include "protocol/channel.h"

TAILQ_HEAD(task_list, task);
TAILQ_HEAD(caller_list, caller);

/* Exists while the user has jobs under way or a quota that has not come back yet. */
struct account {
    TAILQ_ENTRY(account) next;
    char *user;
    struct spending spending;
    struct window waiting;
    struct task_list waiting_tasks;
};

/* A tenant that is removed from the settings stays here, so that nothing which points to it dangles. */
struct tenant {
    LIST_ENTRY(tenant) next;
    struct scheduler *scheduler;
    char *name;
    json_t *settings; /* NULL once removed */
    struct quota quota;
    struct quota user_quota;
    struct spending spending;
    struct table accounts_by_user;
    TAILQ_HEAD(, account) accounts;

    struct window waiting; /* jobs that have no slot yet */
    int64_t waiting_users;
    int64_t admitting;
    int64_t admitted; /* and waiting for a slot */
    int64_t running;
    int64_t sessions;
    struct window callers;        /* requests that wait for an answer without being a job */
    struct caller_list questions; /* those that are to ask the audit sink next */
    struct caller_list followers; /* those that wait for a pushed job's result */
    int64_t open_questions;
    struct window uncredited[2]; /* by whether they were pushed */
    int64_t slow_until_us;
    int64_t next_step_us; /* of credit, while it is slow */
    struct handover handover;
    struct pass_tally passes;
    int64_t quiet_until_us;

    json_t *results; /* status to count */
    double cpu_seconds;
};

void tenants_configure(struct scheduler *scheduler);
void tenants_delete(struct scheduler *scheduler);
/* Makes it if need be, without settings: during a reload the broker knows a new tenant first. */
struct tenant *tenant_named(struct scheduler *scheduler, const char *name);

struct account *tenant_account(struct tenant *tenant, const char *user, int64_t now_us);
/* These give NULL, or a new `throttled` result. */
json_t *tenant_check_quotas(struct tenant *tenant, struct account *account, int64_t now_us);
json_t *tenant_check_cpu(struct tenant *tenant, struct account *account, int64_t now_us);
void tenant_charge_cpu(struct tenant *tenant, struct account *account, double seconds, int64_t now_us);

/* Whether `used` stays within the `queue` settings with one more of `size`. An empty one always does. */
bool tenant_has_room(const struct tenant *tenant, const struct window *used, int64_t size);
/* Makes room in the queue for a job of this user, at the cost of users who hold more. False if there is none.
 */
bool tenant_make_room(struct tenant *tenant, const struct account *account, int64_t size);
void tenant_enqueue(struct task *task);
/* Accepts a task that is not waiting. */
void tenant_dequeue(struct task *task);

void tenant_count_result(struct tenant *tenant, const char *status);
/* Has the broker read the tenant's jobs socket slowly for a moment, because it is being refused. */
void tenant_slow_down(struct tenant *tenant, int64_t now_us);
/* Lets the broker read on from the tenant's sockets, as far as that is due. */
void tenant_send_credit(struct tenant *tenant, int64_t now_us);
