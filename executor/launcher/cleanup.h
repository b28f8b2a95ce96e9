/* What `serve` does for the executor, which cannot do it itself: before it starts, and after it has died. */
#pragma once

#include <sys/types.h>

#include "common/error.h"

/*
 * Call once, before starting any role. On cgroup v2 a cgroup with processes cannot have limited children, so
 * this moves the caller, and its parent if that is lockgate too, to a leaf of their cgroup. A host without
 * usable cgroups is not a failure.
 */
int executor_prepare(struct error *err);
/* Removes the cgroups of an executor that has been reaped. Its sandboxes have died with it. */
void executor_clean(pid_t executor_pid);
/* Undoes executor_prepare, once no role is left. */
void executor_finish(void);
