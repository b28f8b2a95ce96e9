/* What the audit log is told about a job before it runs. */
#pragma once

#include "broker/scheduler/task.h"

/* A new `admit` header. It holds no value of `env`, and only sizes and digests of stdin and files. */
json_t *admission_header(const struct task *task);
/* Its parts, which point into the task. The caller frees the list. */
struct bytes *admission_parts(const struct task *task, size_t *count);
