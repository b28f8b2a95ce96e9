/*
 * The outer limits of one test namespace, as cgroups beneath the one that `replay` was started in:
 *
 *   lockgate-PID-TIME   holds the limits, and cannot be seen from inside
 *     control           the control and the canary process
 *     service           given to the service, which makes its own cgroups there
 */
#pragma once

#include "executor/launcher/cgroup_tree.h"
#include "replay/namespace/identity.h"

struct namespace_limits {
    int64_t memory_mib;
    int64_t processes;
};

/* One cgroup hierarchy. */
struct namespace_cgroup {
    int control_fd;
    int service_fd;
    char *delegated; /* the service's folder on the host; NULL without a service */
    char *mount_point;
};

struct namespace_cgroups {
    struct namespace_limits limits;
    struct cgroup_tree *tree;
    struct namespace_cgroup items[CGROUP_CONTROLLER_COUNT];
    size_t count;
};

/* Start with `limits` set. Call namespace_cgroups_remove after a failure too. */
int namespace_cgroups_make(struct namespace_cgroups *cgroups, bool with_service, const struct identity *owner,
                           struct error *err);
/* Reads the limits back. Fails unless both memory and processes are capped. */
int namespace_cgroups_check(const struct namespace_cgroups *cgroups, struct error *err);
/* Moves the caller, which has one thread. Only makes system calls. */
bool namespace_cgroups_join(const struct namespace_cgroups *cgroups, bool as_service);
void namespace_cgroups_remove(struct namespace_cgroups *cgroups);
