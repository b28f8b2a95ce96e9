/* Whether each job works or waits, and so how the sandboxes share the processors. */
#pragma once

#include "executor/job/job_state.h"

/* These two add it to the executor's jobs, and remove it. */
void job_activity_enter(struct running_job *job);
void job_activity_leave(struct running_job *job);

/* Once it has its sandbox. Until then it counts as at work, since one is being built for it. */
void job_activity_watch(struct running_job *job);
/* Before it lets its sandbox go, which then has the usual weight again. */
void job_activity_unwatch(struct running_job *job);
