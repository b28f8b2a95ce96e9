/* The back ends, by the name in a profile. docs/isolation.md compares them. */
#pragma once

#include "executor/backends/backend.h"

extern const struct backend native_backend;
/* These run each sandbox under another program; see relay/runtime.h. */
extern const struct runtime bubblewrap_runtime, firejail_runtime, runc_runtime, gvisor_runtime,
    docker_runtime, microvm_runtime;

const struct backend *backend_of(const struct profile *profile);
/* As that back end's `check`. */
int backend_check(const struct profile *profile, struct error *err);
