/* The service's state in Prometheus's text format. docs/operations.md lists the metrics. */
#pragma once

#include "common/json.h"

/* `status` is {"service": the supervisor's report, "stats": the scheduler's}; either may be null. */
void metrics_append(struct buffer *out, const json_t *status);
/* Whether the service of this report takes jobs and has all its roles. */
bool metrics_is_ready(const json_t *service);
