#include "executor/backends/backend.h"

#include <stdlib.h>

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

void missing_add_controllers(struct missing_protections *missing, const struct cgroup_tree *tree)
{
    for (size_t i = 0; i < CGROUP_CONTROLLER_COUNT; i++)
        if (!tree->of[i])
            missing_add(missing, controller_names[i]);
}
