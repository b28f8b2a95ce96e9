/* The mounts that hold a process's own data: scratch space and its view of processes. */
#pragma once

#include "executor/guest/jail/spec.h"

/* Mount flags. */
#define INERT (MS_NOSUID | MS_NODEV | MS_NOEXEC)

/*
 * Mounts one fresh tmpfs, owned by `uid`, behind /workspace, /tmp, /dev/shm and the home folder, so that one
 * limit covers them all, and moves into /workspace. Needs a mount namespace of its own. In a workspace,
 * SANDBOX_USER_DIR takes the place of /workspace.
 */
int scratch_mount(const struct scratch_spec *spec, uint32_t uid, struct error *err);
/* Shows this pid namespace's processes at `path`. Only `with_kernel` does it show anything else. */
int scratch_mount_processes(const char *path, bool with_kernel, struct error *err);
/* A workspace's own pseudo-terminals, at SANDBOX_TERMINALS_DIR. */
int scratch_mount_terminals(struct error *err);
