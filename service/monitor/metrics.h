/* The service's state in Prometheus's text format. "Monitoring" in docs/configuration.md describes it. */
#pragma once

#include "service/description.h"

void metrics_append(struct buffer *out, const struct monitor_answer *state);
