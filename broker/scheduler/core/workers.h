/* The executors and their slots: this host's, and those of workers elsewhere. */
#pragma once

#include <sys/queue.h>

#include "common/table.h"
#include "protocol/field.h"

struct worker {
    TAILQ_ENTRY(worker) next;
    int64_t number; /* the gateway's; 0 for this host's executor, which has every profile */
    char *name;
    struct texts profiles; /* those that it offers, in `memory` */
    struct arena memory;
    bool leaving;          /* it takes no new work, but its sessions go on */
    bool takes_names_part; /* see analyzer_client_pass_names */
    int64_t slots;
    int64_t busy;
    int64_t sessions;
    struct table jobs; /* those that run, by number */
};
TAILQ_HEAD(worker_list, worker);

/* With no slots yet. */
struct worker *worker_new(struct worker_list *workers, int64_t number, const char *name);
void worker_delete(struct worker_list *workers, struct worker *worker);
struct worker *workers_find(const struct worker_list *workers, int64_t number);
/* The least loaded of those with a free slot for this profile; NULL if there is none. */
struct worker *workers_choose(const struct worker_list *workers, const char *profile, bool for_session);
int64_t workers_count_slots(const struct worker_list *workers);
int64_t workers_count_free_slots(const struct worker_list *workers);

/* The lane (fair.h) of a job that must run on `worker` or, with NULL, may run on any. The caller frees it. */
char *workers_lane(const struct worker *worker, const char *profile);
/* Where the next job of that lane would run. */
struct worker *workers_find_for_lane(const struct worker_list *workers, const char *lane);
