/*
 * The outer limits of one test namespace, as cgroups beneath the one that `replay` was started in:
 *
 *   lockgate-PID-TIME   holds the limits, and cannot be seen from inside
 *     control           the control and the canary process
 *     service           given to the service, which makes its own cgroups there
 *     engine            likewise to a container engine
 */
#pragma once

#include "executor/launcher/cgroup_tree.h"
#include "replay/namespace/identity.h"

enum namespace_member {
    MEMBER_CONTROL,
    MEMBER_SERVICE,
    MEMBER_ENGINE,
    MEMBER_COUNT
};

struct namespace_limits {
    int64_t memory_mib;
    int64_t processes;
};

/* One cgroup hierarchy. */
struct namespace_cgroup {
    int join_fds[MEMBER_COUNT];
    char *delegated; /* the service's folder on the host; NULL without a service */
    char *mount_point;
};

struct namespace_cgroups {
    struct namespace_limits limits;
    struct cgroup_tree *tree;
    struct namespace_cgroup items[CGROUP_CONTROLLER_COUNT];
    size_t count;
    /* On cgroup v1, an engine needs one of that controller too. NULL if it has none. */
    char *devices;
    int devices_fd;
};

/* Makes those up to `last`. Start with `limits` set. Call namespace_cgroups_remove after a failure too. */
int namespace_cgroups_make(struct namespace_cgroups *cgroups, enum namespace_member last,
                           const struct identity *owner, struct error *err);
/* Reads the limits back. Fails unless both memory and processes are capped. */
int namespace_cgroups_check(const struct namespace_cgroups *cgroups, struct error *err);
/* Moves the caller, which has one thread. Only makes system calls. */
bool namespace_cgroups_join(const struct namespace_cgroups *cgroups, enum namespace_member member);
void namespace_cgroups_remove(struct namespace_cgroups *cgroups);
