#include "executor/job/activity.h"

#include <sys/param.h>

#include "common/clock.h"

enum {
    /* The period is a part of the job's age, within these bounds. */
    PERIODS_PER_AGE = 4,
    MIN_PERIOD_US = 4 * US_PER_MS,
    MAX_PERIOD_US = 100 * US_PER_MS,
    /* As 1/N of a processor. Between the two are a job that polls, a guest's idle kernel, and starvation. */
    WORKING_SHARE = 10,
    IDLE_SHARE = 500,
    CHECK_BACK_OFF_US = 2 * US_PER_MS,
    MAX_CHECK_PERIOD_US = US_PER_SECOND,
    CHECK_SHARE = 20, /* as 1/N of the time */
    CHECK_BURST_US = 50 * US_PER_MS,
};

struct activity activity_start(int64_t now_us, int64_t cpu_us)
{
    return (struct activity){.start_us = now_us, .sample_us = now_us, .cpu_us = cpu_us};
}

int64_t activity_period_us(const struct activity *activity)
{
    int64_t age_us = activity->sample_us - activity->start_us;

    return MIN(MAX(age_us / PERIODS_PER_AGE, MIN_PERIOD_US), MAX_PERIOD_US);
}

void activity_sample(struct activity *activity, int64_t now_us, int64_t cpu_us, asleep_check *is_asleep,
                     void *context)
{
    int64_t span_us = now_us - activity->sample_us;
    int64_t used_us = cpu_us - activity->cpu_us;
    bool stays_idle = activity->waiting && used_us * IDLE_SHARE < span_us;

    activity->sample_us = now_us;
    activity->cpu_us = cpu_us;
    if (used_us * WORKING_SHARE >= span_us) {
        activity->waiting = false;
    } else if (!stays_idle && now_us >= activity->next_check_us) {
        activity->waiting = is_asleep(context);
        activity->next_check_us =
            now_us + MIN(activity->check_count * CHECK_BACK_OFF_US, MAX_CHECK_PERIOD_US);
        activity->check_count++;
    }
}

void activity_assume(struct activity *activity, int64_t now_us, bool waiting)
{
    activity->sample_us = now_us;
    activity->waiting = waiting;
}

int64_t activity_rivals_per_slot(int64_t rivals, int64_t slots)
{
    int64_t count = 1;

    while (count * MAX(slots, 1) < rivals)
        count *= 2;
    return count;
}

bool check_budget_is_spent(const struct check_budget *budget, int64_t now_us)
{
    return (budget->full_us - now_us) / CHECK_SHARE >= CHECK_BURST_US;
}

void check_budget_charge(struct check_budget *budget, int64_t start_us, int64_t end_us)
{
    /* A longer call is a stall of the host, which must not cost the tenant its checks for minutes. */
    int64_t cost_us = MIN(end_us - start_us, CHECK_BURST_US);

    budget->full_us = MAX(budget->full_us, start_us) + cost_us * CHECK_SHARE;
}
