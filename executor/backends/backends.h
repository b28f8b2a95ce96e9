/* The back ends that run each sandbox under another program. docs/isolation.md compares them. */
#pragma once

#include "executor/backends/runtime.h"

extern const struct runtime bubblewrap_runtime;
extern const struct runtime firejail_runtime;
extern const struct runtime runc_runtime;
extern const struct runtime gvisor_runtime;
extern const struct runtime docker_runtime;
extern const struct runtime microvm_runtime;
