#include "executor/backends/registry.h"

#include "executor/backends/relay/runtime.h"

static const struct backend *const backends[] = {
    [BACKEND_NATIVE] = &native_backend,
    [BACKEND_BUBBLEWRAP] = &bubblewrap_runtime.backend,
    [BACKEND_FIREJAIL] = &firejail_runtime.backend,
    [BACKEND_RUNC] = &runc_runtime.backend,
    [BACKEND_GVISOR] = &gvisor_runtime.backend,
    [BACKEND_DOCKER] = &docker_runtime.backend,
    [BACKEND_MICROVM] = &microvm_runtime.backend,
};

const struct backend *backend_of(const struct profile *profile)
{
    return backends[profile->backend];
}

int backend_check(const struct profile *profile, struct error *err)
{
    return backend_of(profile)->check(backend_of(profile), profile, err);
}
