/*
 * A sandbox's cgroup and network namespace. Making and removing them is a fifth of a short job's cost, so
 * while jobs follow each other, one zygote's sandboxes take over those that earlier ones left empty.
 */
#pragma once

#include "executor/backends/backend.h"

enum {
    RESOURCE_CACHE_SIZE = 8
};

struct sandbox_resources {
    struct sandbox_handle handle; /* which holds the cgroup */
    int network_fd;               /* -1 if the sandbox is to make its own, or if it may not be used again */
};

/* The oldest first, since the kernel takes a while to release what a dead process held. */
struct resource_cache {
    struct sandbox_resources unused[RESOURCE_CACHE_SIZE];
    size_t count;
    struct timer *expiry;
};

void resource_cache_init(struct resource_cache *cache, struct event_base *loop);
void resource_cache_release(struct resource_cache *cache);

/* Leaves `resources` as they are if the cache is empty. */
void resource_cache_take(struct resource_cache *cache, struct sandbox_resources *resources);
/* Takes over resources in which no process is left. */
void resource_cache_return(struct resource_cache *cache, struct sandbox_resources *resources);
void sandbox_resources_remove(struct sandbox_resources *resources);
