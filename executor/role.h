/* The `executor` role: runs the scheduler's jobs in sandboxes. It keeps the service's privileges, to build
 * them. */
#pragma once

#include "protocol/role.h"

extern const struct role_type executor_role;
