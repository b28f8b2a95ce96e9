/* The executor has two ways to run sandboxes. executor/launcher/runtimes/ has what differs beyond that. */
#pragma once

#include "executor/backends/backend.h"

extern const struct backend native_backend, relayed_backend;

static inline const struct backend *backend_of(const struct profile *profile)
{
    return profile->backend == BACKEND_NATIVE ? &native_backend : &relayed_backend;
}
