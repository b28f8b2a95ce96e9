/* What the gate's verdict does to a job. For job_step.c. */
#pragma once

#include "broker/scheduler/core/job.h"

/* Takes over the analyzer's message. The job then has either its `runnable` text or a rejection. */
void job_take_verdict(struct job *job, struct message *analysis, int64_t now_us);
/* With no `name`, the error is a GateFailure. */
void job_reject(struct job *job, const char *name, const char *why);
/* Call it while the job is still at the gate. */
void job_charge_gate(struct job *job, int64_t cpu_us, int64_t now_us);
