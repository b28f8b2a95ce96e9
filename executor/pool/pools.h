/* The executor's pools: one per tenant, profile and set of preloaded libraries, made on first need. */
#pragma once

#include "executor/pool/pool.h"

struct pools;

/* Who asks, and for what. All of it is borrowed for the call. */
struct pool_choice {
    const char *tenant;
    const char *profile_name;
    json_t *profile;
    const json_t *imports; /* those that the profile lists under `warm` come preloaded; may be NULL */
    const char *packages; /* a folder, or NULL. With one, nothing is preloaded: it may hold another version */
    bool steps_back;      /* more such jobs are to follow, so the pool is not worth idle time */
};

struct pools *pools_new(struct event_base *loop, const char *scratch_dir, size_t slots);
/* Every sandbox that the pools gave out must have been destroyed. */
void pools_delete(struct pools *pools);

/* What every template here starts from. */
const struct template_spec *pools_spec(const struct pools *pools);

/* As pool_take. */
void pools_take(struct pools *pools, const struct pool_choice *choice, struct pool_request *request);
/* Destroys a sandbox that has reported its end, in a moment: its teardown would hold up the reply. */
void pools_discard(struct pools *pools, struct sandbox *sandbox);
/* Whether a job runs that should not be disturbed. While none does, pools refill and warm their spares. */
void pools_set_busy(struct pools *pools, bool busy);
/* Has all sandboxes leave the processor to other processes until then. A time in the past ends that. */
void pools_step_back(struct pools *pools, int64_t until_us);
/* Drops the pools whose profile is not in `profiles`, unchanged. */
void pools_keep_only(struct pools *pools, const json_t *profiles);
