/* The cgroup that the service was started in: making room in it for sandboxes, and clearing up. */
#pragma once

#include <sys/types.h>

#include "common/error.h"

/*
 * Call once, before starting any role. On cgroup v2 a cgroup with processes cannot have limited children, so
 * this moves the caller, and its parent if that is lockgate too, to a leaf of their cgroup. A host without
 * usable cgroups is not a failure.
 */
int service_cgroup_divide(struct error *err);
/* Removes the cgroups of a launcher that has been reaped. Its sandboxes have died with it. */
void service_cgroup_sweep(pid_t launcher_pid);
/* Undoes service_cgroup_divide, once no role is left. */
void service_cgroup_restore(void);
