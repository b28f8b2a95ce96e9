/* The executor's pools: one per tenant, profile and set of preloaded libraries, made on first need. */
#pragma once

#include "executor/pool/pool.h"

struct pool_manager;

/* Who asks, and for what. All of it is borrowed for the call. */
struct pool_choice {
    const char *tenant;
    struct settings *settings;
    const struct profile *profile;   /* one of theirs */
    struct texts imports;            /* those that the profile lists under `warm` come preloaded */
    struct package_tree_id packages; /* with any, nothing is preloaded: they may hold another version */
    bool low_priority;               /* more such jobs are to follow, so the pool is not worth idle time */
};

struct pool_manager *pool_manager_new(struct event_base *loop, struct launcher_client *launcher,
                                      size_t slots);
/* Every sandbox that the pools gave out must have been destroyed. */
void pool_manager_delete(struct pool_manager *manager);

/* As pool_take. */
void pool_manager_take(struct pool_manager *manager, const struct pool_choice *choice,
                       struct pool_request *request);
/* Destroys a sandbox that has reported its end, in a moment: its teardown would hold up the reply. */
void pool_manager_discard(struct pool_manager *manager, struct sandbox *sandbox);
/* Whether a job runs that should not be disturbed. While none does, pools refill and warm their spares. */
void pool_manager_set_busy(struct pool_manager *manager, bool busy);
/* Has all sandboxes leave the processor to other processes until then. A time in the past ends that. */
void pool_manager_lower_priority(struct pool_manager *manager, int64_t until_us);
/* Drops the pools whose profile is not in `profiles`, unchanged. */
void pool_manager_keep_only(struct pool_manager *manager, struct profiles profiles);
