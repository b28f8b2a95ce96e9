/* A job's place on a worker: queueing for it, and what it counts towards while it runs. For job_step.c. */
#pragma once

#include "broker/scheduler/core/job.h"

/* Its session's worker, or else the best one now. NULL if there is none. */
struct worker *job_choose_worker(const struct job *job);
void job_queue_for_slot(struct job *job);
/* As the job enters and leaves JOB_RUNNING. */
void job_take_slot(struct job *job);
void job_leave_slot(struct job *job);
/* A running job holds a slot and its reserved memory only while it works. */
void job_set_working(struct job *job, bool works);
/* Counts that many more bytes against its tenant, for as long as the job lasts. */
void job_hold_size(struct job *job, size_t size);
