/*
 * The process that answers `lockgate status`, and HTTP on the metrics port. It is a role of its own so that
 * what parses the network's bytes holds no key, no file and no job.
 */
#pragma once

#include "protocol/role.h"

extern const struct role_type monitor_role;
