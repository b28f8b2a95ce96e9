/* What an executor says that a workspace did outside its jobs. */
#pragma once

#include "broker/scheduler/scheduler.h"

/*
 * Charges the CPU time, and has the workspace suspended while its owner has none left. A result becomes a job
 * of the service's own, a last `wait`, so that the log has it like any other. Borrows the message.
 */
void session_report_take(struct scheduler *scheduler, struct worker *worker, struct message *message);
