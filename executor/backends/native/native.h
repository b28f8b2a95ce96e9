/* The default back end: forks of a warm interpreter, jailed by the host's kernel. See sandbox/spec.h. */
#pragma once

#include "executor/backends/backend.h"

extern const struct backend native_backend;
