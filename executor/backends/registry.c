#include "executor/backends/registry.h"

#include <stdlib.h>

#include "executor/backends/relay/runtime.h"

/* So that a kind without a case fails the build. */
#pragma GCC diagnostic error "-Wswitch"

const struct backend *backend_of(const struct profile *profile)
{
    switch (profile->backend) {
    case BACKEND_NATIVE:
        return &native_backend;
    case BACKEND_BUBBLEWRAP:
        return &bubblewrap_runtime.backend;
    case BACKEND_FIREJAIL:
        return &firejail_runtime.backend;
    case BACKEND_RUNC:
        return &runc_runtime.backend;
    case BACKEND_GVISOR:
        return &gvisor_runtime.backend;
    case BACKEND_DOCKER:
        return &docker_runtime.backend;
    case BACKEND_MICROVM:
        return &microvm_runtime.backend;
    }
    abort();
}

int backend_check(const struct profile *profile, struct error *err)
{
    return backend_of(profile)->check(backend_of(profile), profile, err);
}
