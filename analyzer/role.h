/* The process that gates jobs for the scheduler. It parses hostile text, so it holds no key and no file. */
#pragma once

#include "protocol/role.h"

extern const struct role_type analyzer_role;
