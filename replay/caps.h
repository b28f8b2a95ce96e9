/*
 * The outer limits of one enclosure, as cgroups beneath the one that `replay` was started in:
 *
 *   lockgate-PID-TIME   holds the limits, and cannot be seen from inside
 *     control           the control and the victim
 *     service           given to the service, which makes its own cgroups there
 */
#pragma once

#include "executor/launcher/cgroup_tree.h"
#include "replay/identity.h"

struct caps_limits {
    int64_t memory_mib;
    int64_t processes;
};

/* One cgroup hierarchy. */
struct cap {
    int control_entrance;
    int service_entrance;
    char *delegated; /* the service's folder on the host; NULL without a service */
    char *mount_point;
};

struct caps {
    struct caps_limits limits;
    struct cgroup_tree *tree;
    struct cap items[CGROUP_CONTROLLER_COUNT];
    size_t count;
};

/* Start with `limits` set. Call caps_remove after a failure too. */
int caps_make(struct caps *caps, bool with_service, const struct identity *owner, struct error *err);
/* Reads the limits back. Fails unless both memory and processes are capped. */
int caps_check(const struct caps *caps, struct error *err);
/* Moves the caller, which has one thread. Only makes system calls. */
bool caps_join(const struct caps *caps, bool as_service);
void caps_remove(struct caps *caps);
