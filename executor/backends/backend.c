#include "executor/backends/backend.h"

#include <stdlib.h>
#include <sys/param.h>

static const char *const controller_names[CGROUP_CONTROLLER_COUNT] = {
    [CGROUP_MEMORY] = "cgroup-memory",
    [CGROUP_PIDS] = "cgroup-pids",
    [CGROUP_CPU] = "cgroup-cpu",
    [CGROUP_CPUACCT] = "cgroup-cpuacct",
};

void missing_add(struct missing_protections *missing, const char *name)
{
    if (missing->count == MAX_MISSING_PROTECTIONS)
        abort(); /* no job can cause this, and none may go unreported */
    missing->names[missing->count++] = name;
}

void missing_add_controllers(struct missing_protections *missing, const struct template_facts *facts)
{
    for (size_t i = 0; i < CGROUP_CONTROLLER_COUNT; i++)
        if (!facts->has_controller[i])
            missing_add(missing, controller_names[i]);
}

const struct profile *template_describe(const struct template_spec *spec, struct launcher_request *request,
                                        struct error *err)
{
    const struct profile *profile = spec->profile;

    *request = (struct launcher_request){LAUNCHER_START_TEMPLATE, .installer = spec->installer,
                                         .packages = spec->packages};
    const struct profile *current = launcher_name_profile(spec->launcher, profile->name, request);
    const struct survey *survey = MAP_FIND(spec->launcher->settings->surveys, profile->name);
    if (!survey || !profile_equals(profile, current)) {
        error_format(err, 0, "the profile has just been changed");
        return NULL;
    }
    for (size_t i = 0; i < MIN(profile->warm.count, MAX_WARM_LIBRARIES); i++)
        if (texts_contain(spec->libraries, profile->warm.items[i]))
            request->libraries[i / CHAR_BIT] |= (uint8_t)(1U << i % CHAR_BIT);
    return spec->installer ? survey->installer : profile;
}

int sandbox_handle_start(struct sandbox_handle *handle, uint32_t template, const struct fd_list *given,
                         struct launcher_reply *reply, struct fd_list *fds, struct error *err)
{
    struct launcher_request request = {LAUNCHER_START_SANDBOX, template, .reused = handle->number,
                                       .start_mode = handle->start_mode};

    handle->number = 0; /* the launcher takes it over or discards it */
    sandbox_handle_discard(handle);
    if (launcher_ask(handle->launcher, &request, given, reply, fds, err) < 0)
        return -1;
    handle->number = reply->handle;
    handle->counters.unified = reply->counters.unified;
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        handle->counters.fds[i] =
            reply->counters.fds[i] < 0 ? -1 : fd_take(&fds->fds[reply->counters.fds[i]]);
    return 0;
}

struct sandbox_handle sandbox_handle_empty(struct launcher_client *launcher)
{
    return (struct sandbox_handle){launcher, .counters.fds = {-1, -1, -1, -1}, .weight_divisor = 1};
}

void sandbox_handle_discard(struct sandbox_handle *handle)
{
    cgroup_counters_close(&handle->counters);
    launcher_discard(handle->launcher, handle->number);
    handle->number = 0;
}

int64_t sandbox_handle_cpu_us(const struct sandbox_handle *handle)
{
    struct cgroup_counters cpu_only = sandbox_handle_empty(NULL).counters;

    cpu_only.unified = handle->counters.unified;
    cpu_only.fds[COUNTER_CPU] = handle->counters.fds[COUNTER_CPU];
    return cpu_only.fds[COUNTER_CPU] < 0 ? -1 : cgroup_counters_read(&cpu_only).cpu_us;
}

void sandbox_handle_divide_weight(struct sandbox_handle *handle, uint64_t divisor)
{
    struct launcher_request request = {LAUNCHER_SET_WEIGHT, handle->number, .low_priority = divisor};

    if (divisor != handle->weight_divisor &&
        launcher_ask(handle->launcher, &request, NULL, NULL, NULL, IGNORE_ERROR) == 0)
        handle->weight_divisor = divisor;
}

bool sandbox_handle_is_asleep(const struct sandbox_handle *handle)
{
    struct launcher_request request = {LAUNCHER_CHECK_ASLEEP, .handle = handle->number};

    return launcher_ask(handle->launcher, &request, NULL, NULL, NULL, IGNORE_ERROR) == 0;
}

int sandbox_handle_limit_memory(struct sandbox_handle *handle, size_t bytes, struct error *err)
{
    struct launcher_request request = {LAUNCHER_LIMIT_MEMORY, handle->number, .memory_bytes = bytes};

    if (bytes != handle->memory_bytes &&
        launcher_ask(handle->launcher, &request, NULL, NULL, NULL, err) < 0) {
        handle->memory_bytes = 0; /* it may have been applied in part */
        return -1;
    }
    handle->memory_bytes = bytes;
    return 0;
}
