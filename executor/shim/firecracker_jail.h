/*
 * What confines Firecracker, in its jailer's place. It holds whether or not the program has seccomp filters
 * of its own, which builds against glibc lack.
 *
 * The launcher has made the user, the cgroup, the namespaces, and a root with only /dev/kvm, the program and
 * the system's libraries. The shim is their first process.
 */
#pragma once

#include "executor/shim/shim.h"

/* The one place in that root where files can be made. Each machine has its own. */
#define JAIL_FOLDER "/run"

/* The two of the snapshot's files that Firecracker uses. */
enum {
    MEMORY_FILE_FD = SHIM_FD_SNAPSHOT,
    STATE_FILE_FD,
};

/* Leaves the host's files behind for that root. */
int jail_enter_root(struct error *err);
/* For the shim's child, just before it becomes Firecracker. */
int jail_confine_monitor(const struct shim *shim, struct error *err);
/* For the shim, once it has that child. */
int jail_confine_shim(struct error *err);
