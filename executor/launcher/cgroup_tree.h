/*
 * The folder that one process keeps its cgroups in, beneath the cgroup that it was started in, in every
 * hierarchy that has a controller lockgate needs. The folder is locked while its owner lives, which is how
 * a sweep tells the leftovers of a killed service from the cgroups of a running one.
 */
#pragma once

#include <limits.h>

#include "common/error.h"

/* On cgroup v2, where the service's own processes wait so that their siblings can be limited. */
#define CGROUP_SERVICE_LEAF "lockgate_roles"

enum cgroup_controller {
    CGROUP_MEMORY,
    CGROUP_PIDS,
    CGROUP_CPU,
    CGROUP_CPUACCT,
    CGROUP_CONTROLLER_COUNT,
};

struct cgroup_place {
    bool unified; /* cgroup v2 */
    char path[PATH_MAX];
};

struct cgroup_hierarchy {
    bool unified;
    int fd;
    char *path;
};

struct cgroup_tree {
    struct cgroup_hierarchy hierarchies[CGROUP_CONTROLLER_COUNT];
    size_t count;
    /* For each controller, one of the above; NULL if this host does not give it. */
    const struct cgroup_hierarchy *of[CGROUP_CONTROLLER_COUNT];
    unsigned cpu_weight;
    unsigned weight_unit; /* one process's */
};

/* The cgroup that this process was started in, for one controller. */
bool cgroup_place_find(enum cgroup_controller controller, struct cgroup_place *place);
/* cgroup v2: lets the children of `dir_fd` use those of the controllers that it has. */
int cgroup_enable_controllers(int dir_fd, struct error *err);

/* Never NULL, but it may have no controllers. `cpu_weight` is how many ordinary processes it counts as. */
struct cgroup_tree *cgroup_tree_new(unsigned cpu_weight);
/* While it has stepped back, it has an eighth of that weight. False if that could not be changed. */
bool cgroup_tree_lower_weight(struct cgroup_tree *tree, bool lowered);
/* Waits a moment for dying processes, and removes everything in the tree. */
void cgroup_tree_delete(struct cgroup_tree *tree);
/* Removes the trees of dead owners. False if one stayed busy. */
bool cgroup_tree_sweep(void);
