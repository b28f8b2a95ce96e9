#include "executor/backends/backend.h"

#include <string.h>

#include "common/text.h"
#include "executor/backends/backends.h"
#include "executor/backends/native/native.h"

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

static void ignore_message(void *context, const struct message *message)
{
    (void)context;
    (void)message;
}

static void ignore_output(void *context, enum stream stream, struct bytes bytes)
{
    (void)context;
    (void)stream;
    (void)bytes;
}

static void ignore_exit(void *context, int status)
{
    (void)context;
    (void)status;
}

static void ignore_violation(void *context, const char *what)
{
    (void)context;
    (void)what;
}

static void ignore_failure(void *context, const struct error *why)
{
    (void)context;
    (void)why;
}

const struct sandbox_listener sandbox_deaf_listener = {ignore_message, ignore_output, ignore_exit,
                                                       ignore_violation, ignore_failure};
