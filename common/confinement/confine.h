/* How a role locks itself down once it has opened what it needs. Jobs get executor/guest/jail/. */
#pragma once

#include <sys/types.h>

#include "common/confinement/landlock.h"

/* A system call that is allowed only when (argument & mask) == value. A mask of 0 stands for all bits. */
struct syscall_rule {
    const char *name; /* NULL ends a list */
    unsigned argument;
    uint64_t value;
    uint64_t mask;
};

struct confinement {
    uid_t user; /* as for privileges_become */
    /* NULL-ended names, beyond those for memory, time, signals, the event loop and open descriptors. */
    const char *const *syscalls;
    const struct syscall_rule *syscall_rules;
    /* May make these. A Unix socket would reach any server of its user, whatever Landlock says. */
    bool tcp_sockets;
    bool socket_pairs; /* of Unix streams, which can reach only each other */
    bool threads;      /* may start threads, though never processes */
    const struct path_rule *paths;
    size_t path_count;
};

/*
 * Becomes `user`, drops all capabilities, limits the file system to `paths` where the kernel has Landlock,
 * and makes every other system call fail with EPERM. Call it while the process has one thread.
 */
int confine_self(const struct confinement *confinement, struct error *err);
