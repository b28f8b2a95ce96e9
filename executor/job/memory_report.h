/* Keeps the scheduler told of the host's memory, while that can matter. */
#pragma once

#include "executor/job/executor.h"

/* Takes over `host`. */
struct memory_report *memory_report_new(struct executor *executor, struct host_memory *host);
void memory_report_delete(struct memory_report *report);

/* After `slots`. */
void memory_report_send(struct memory_report *report);
/* A job has come or a session has gone, so the figures are about to change. It reads nothing yet. */
void memory_report_wake(struct memory_report *report);
