/*
 * The executors, this host's and those of workers elsewhere, and which of them has room for a job.
 *
 * A slot is a share of the processors. A job holds one while it works, and none while it waits; when it works
 * again it has one at once, even if that makes more than there are. A working job may yet take all of its
 * memory limit, so that much is set aside for it. What a waiting job holds shows in the host's own figure.
 */
#pragma once

#include <sys/queue.h>

#include "common/table.h"
#include "protocol/executor_messages.h"

struct worker {
    TAILQ_ENTRY(worker) next;
    int64_t number; /* the gateway's; 0 for this host's executor, which has every profile */
    char *name;
    struct texts profiles; /* those that it offers, in `memory` */
    struct arena memory;
    bool leaving;          /* it takes no new work, but its sessions go on */
    bool takes_names_part; /* see analyzer_client_pass_names */
    bool is_current;       /* it knows every operation of this release */
    int64_t revision;      /* as in slots_message */
    int64_t slots;
    int64_t max_running;
    int64_t running;
    int64_t busy;                        /* those of them that hold a slot */
    struct memory_message memory_report; /* 0 while it is unknown */
    int64_t reserved_mib;
    int64_t sessions;
    struct table jobs; /* those that run, by number */
};
TAILQ_HEAD(worker_list, worker);

/* A job that could start next. */
struct demand {
    const char *profile;
    int64_t memory_mib;
    bool for_session;
    bool needs_current; /* see workers_must_be_current */
    bool shares_slot;   /* with its session's block, whose processors it shares too */
    /* So that no tenant can keep another out, one with no job there yet has a little more room. */
    bool has_rivals;
    bool tenant_runs;
    bool tenant_works;
};

/* With no slots yet. */
struct worker *worker_new(struct worker_list *workers, int64_t number, const char *name);
void worker_delete(struct worker_list *workers, struct worker *worker);
struct worker *workers_find(const struct worker_list *workers, int64_t number);
/* For a job of a session that it has. */
bool worker_can_do(const struct worker *worker, const struct request *request);
/* Whether it has a field that a worker of an earlier release would ignore, and must not. */
bool workers_must_be_current(const struct request *request);
/* What is set aside there for a working job with this limit. */
int64_t worker_reservation_mib(const struct worker *worker, int64_t limit_mib);
bool worker_has_memory(const struct worker *worker, int64_t needed_mib);
/* The least loaded of those with room; NULL if there is none. */
struct worker *workers_choose(const struct worker_list *workers, const struct demand *demand);
int64_t workers_count_slots(const struct worker_list *workers);
int64_t workers_count_max_running(const struct worker_list *workers);
int64_t workers_count_free_slots(const struct worker_list *workers);

/* The lane (fair.h) of a job that may run on any worker, or that must run on this one. The caller frees it.
 */
char *workers_lane_of_profile(const char *profile, bool needs_current);
char *workers_lane_of_worker(const struct worker *worker, bool shares_slot);
/* For a worker's lane, a name that no profile has. */
const char *workers_profile_of_lane(const char *lane);
/* Where the next job of that lane would run; NULL if it has to wait. */
struct worker *workers_find_for_lane(const struct worker_list *workers, const char *lane,
                                     const struct demand *demand);
