/* Tells a job that waits from one that works, by samples of its CPU time. Pure: the caller takes them. */
#pragma once

#include "common/base.h"

struct activity {
    bool waiting;
    int64_t start_us;
    int64_t sample_us; /* when the last was taken */
    int64_t cpu_us;    /* in it */
    int64_t check_count;
    int64_t next_check_us;
};

/* Whether none of the job's threads could run now. A job that a busy host starves uses no CPU time either. */
typedef bool asleep_check(void *context);

/* It starts out at work. */
struct activity activity_start(int64_t now_us, int64_t cpu_us);
/* How long after the last sample the next is due. That also bounds how often `waiting` can change. */
int64_t activity_period_us(const struct activity *activity);
/* Sets `waiting`. Since `is_asleep` is costly, a job that keeps causing calls to it gets ever fewer. */
void activity_sample(struct activity *activity, int64_t now_us, int64_t cpu_us, asleep_check *is_asleep,
                     void *context);
/* In place of a sample, where no cgroup of the host measures the job. */
void activity_assume(struct activity *activity, int64_t now_us, bool waiting);

enum {
    /* A tenant's sandboxes that have no slots of their own together weigh this much less than `slots` jobs.
     */
    CROWD_DIVISOR = 8
};

/* Rounded up to a power of two, which keeps the changes of weight few. */
int64_t activity_rivals_per_slot(int64_t rivals, int64_t slots);

/* The time that one tenant's calls of `is_asleep` may take: a twentieth, after a burst. Start as {0}. */
struct check_budget {
    int64_t full_us; /* when it will be full again */
};

bool check_budget_is_spent(const struct check_budget *budget, int64_t now_us);
void check_budget_charge(struct check_budget *budget, int64_t start_us, int64_t end_us);
