#include "executor/job/cpu_priority.h"

#include "common/clock.h"
#include "executor/supervisor.h"

enum {
    /* Once any job is this old, none steps back, or a busy host could make it miss its timeout. */
    STEP_BACK_US = 100 * US_PER_MS
};

static void update(struct supervisor *supervisor)
{
    const struct pace *oldest = TAILQ_FIRST(&supervisor->paces);
    bool busy = supervisor->single_use;
    bool flooded = false;
    const struct pace *pace;

    TAILQ_FOREACH (pace, &supervisor->paces, siblings) {
        busy |= !pace->steps_back;
        flooded |= pace->steps_back;
    }
    pools_set_busy(supervisor->pools, busy);
    /* Between two of a backlog's jobs it stays as it is: its next sandboxes are being built. */
    if (flooded)
        pools_step_back(supervisor->pools, oldest->since_us + STEP_BACK_US);
}

void pace_enter(struct supervisor *supervisor, struct pace *pace, bool steps_back)
{
    *pace = (struct pace){.since_us = clock_monotonic_us(), .steps_back = steps_back};
    TAILQ_INSERT_TAIL(&supervisor->paces, pace, siblings);
    update(supervisor);
}

void pace_leave(struct supervisor *supervisor, struct pace *pace)
{
    TAILQ_REMOVE(&supervisor->paces, pace, siblings);
    update(supervisor);
}
