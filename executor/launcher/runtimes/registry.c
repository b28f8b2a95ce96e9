/* The runtimes, by the back end's name in a profile. */
#include <stdlib.h>

#include "common/paths.h"
#include "executor/launcher/runtimes/runtime.h"

/* So that a kind without a case fails the build. */
#pragma GCC diagnostic error "-Wswitch"

const struct runtime *runtime_of(const struct profile *profile)
{
    switch (profile->backend) {
    case BACKEND_NATIVE:
        return NULL;
    case BACKEND_BUBBLEWRAP:
        return &bubblewrap_runtime;
    case BACKEND_FIREJAIL:
        return &firejail_runtime;
    case BACKEND_RUNC:
        return &runc_runtime;
    case BACKEND_GVISOR:
        return &gvisor_runtime;
    case BACKEND_DOCKER:
        return &docker_runtime;
    case BACKEND_MICROVM:
        return &microvm_runtime;
    case BACKEND_FIRECRACKER:
        return &firecracker_runtime;
    }
    abort();
}

int runtime_plan_make(struct runtime_plan *plan, const struct profile *profile, const struct survey *survey,
                      struct error *err)
{
    *plan = (struct runtime_plan){profile,
                                  survey,
                                  survey->python,
                                  survey->runtime,
                                  job_limits_of(&profile->limits),
                                  .boot_code = paths_read_data("runner/boot.py", err)};
    int result = plan->boot_code ? runtime_of(profile)->write_plan(plan, err) : -1;

    plan->profile = NULL;
    plan->python = plan->program = NULL;
    return result;
}

void runtime_plan_release(struct runtime_plan *plan)
{
    free(plan->boot_code);
    subprocess_plan_release(&plan->child);
    json_decref(plan->removal);
}
