/* What an executor reports of a running job. It may be on another host, so the report's form is checked. */
#pragma once

#include "broker/scheduler/task.h"

/* For `output`. */
void outcome_stream(struct task *task, const struct message *output);
/* For `result`, which it takes over. */
void outcome_accept(struct task *task, struct message *report);
