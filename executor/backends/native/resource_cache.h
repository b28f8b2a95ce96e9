/*
 * A sandbox's cgroup and network namespace. Making and removing them is a fifth of a short job's cost, so
 * while jobs follow each other, one zygote's sandboxes take over those that earlier ones left empty.
 */
#pragma once

#include <event2/event.h>

#include "executor/launcher/cgroup.h"

enum {
    MAX_VACANT_BERTHS = 8
};

struct berth {
    struct cgroup *cgroup;
    int network_fd; /* -1 if the sandbox is to make its own, or if it may not be used again */
};

/* The oldest first, since the kernel takes a while to release what a dead process held. */
struct berths {
    struct berth vacant[MAX_VACANT_BERTHS];
    size_t count;
    struct event *expiry;
};

void berths_init(struct berths *berths, struct event_base *loop);
void berths_release(struct berths *berths);

/* Every call on one set must have the same tree and limits. */
int berths_take(struct berths *berths, const struct cgroup_tree *tree, const struct cgroup_limits *limits,
                struct berth *berth, struct error *err);
/* Takes over a berth in which no process is left. */
void berths_return(struct berths *berths, struct berth *berth);
void berth_remove(struct berth *berth);
