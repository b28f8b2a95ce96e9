/* The `executor` role: runs the scheduler's jobs in sandboxes, and keeps the privileges to build them. */
#pragma once

#include "protocol/role.h"

extern const struct role_type executor_role;
