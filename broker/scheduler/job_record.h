/* What the audit role gets of a job. Hashing and encoding a large one is done in the background. */
#pragma once

#include "broker/scheduler/scheduler.h"

/* Each calls `on_answer` with the job as its context. */
void job_record_admit(struct job *job, audit_callback *on_answer);
/* By then the job has its `reply`. */
void job_record_finish(struct job *job, audit_callback *on_answer);
void job_record_defer(struct job *job, audit_callback *on_answer);
/* The answer will be ignored. */
void job_record_forget(struct job *job);

/* The request of a job that was deferred, from the parts that were stored; NULL if they are malformed. */
struct message *job_record_read_deferred(const struct message *stored);
