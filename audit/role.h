/*
 * The audit role: the only process that writes the log, and the only one that holds the signing key. It has a
 * control socket to `serve` and a link to the scheduler, no capabilities, and no files outside its own
 * folder. With PostgreSQL it can also open connections, and read the system files that libpq needs for them.
 */
#pragma once

#include "protocol/role.h"

extern const struct role_type audit_role;
