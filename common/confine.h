/* How a role locks itself down once it has opened what it needs. Jobs get the stricter executor/sandbox/. */
#pragma once

#include "common/landlock.h"

struct confinement {
    /* NULL-ended names, beyond those for memory, time, signals, the event loop and open descriptors. */
    const char *const *syscalls;
    bool threads; /* may start threads, though never processes */
    const struct path_rule *paths;
    size_t path_count;
};

/*
 * Drops all capabilities, limits the file system to `paths` where the kernel has Landlock, and makes every
 * other system call fail with EPERM. Call it while the process has one thread.
 */
int confine_self(const struct confinement *confinement, struct error *err);
