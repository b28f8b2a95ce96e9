/* The scheduler's figures: all of them for the operator, and a tenant's own for its clients. */
#pragma once

#include "broker/scheduler/tenant.h"

/* A new result for op `status`. */
json_t *status_for_tenant(const struct tenant *tenant);
/* The link on which the monitor asks for the operator's. */
void status_attach(struct scheduler *scheduler, int fd);
