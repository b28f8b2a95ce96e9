#include "executor/backend.h"

#include <string.h>

#include "common/text.h"
#include "executor/backends/backends.h"
#include "executor/native/native.h"

static const struct backend *const backends[] = {
    &native_backend,         &bubblewrap_runtime.backend, &firejail_runtime.backend, &runc_runtime.backend,
    &gvisor_runtime.backend, &docker_runtime.backend,     &microvm_runtime.backend,
};

const struct backend *backend_find(const json_t *profile, struct error *err)
{
    const char *name = json_get_string(profile, "backend");
    const char *names[COUNT_OF(backends) + 1] = {0};

    for (size_t i = 0; i < COUNT_OF(backends); i++) {
        if (strcmp(backends[i]->name, name) == 0)
            return backends[i];
        names[i] = backends[i]->name;
    }
    error_format(err, 0, "unknown back end \"%s\" (did you mean \"%s\"?)", name, text_nearest(name, names));
    return NULL;
}
