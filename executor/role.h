/* The `executor` role: runs the scheduler's jobs in sandboxes that the launcher makes for it. */
#pragma once

#include "protocol/role.h"

extern const struct role_type executor_role;
