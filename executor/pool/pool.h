/* Started, unused sandboxes of one template, so that a job need not wait for one. None ever comes back. */
#pragma once

#include <sys/queue.h>

#include "executor/backends/backend.h"

struct pool;

/* The caller owns it, and withdraws it before freeing it. */
struct pool_request {
    TAILQ_ENTRY(pool_request) queue;
    struct pool *pool; /* set while it waits */
    bool probe; /* only to learn that a sandbox can start: it stays in the pool, and the answer has neither */
    /* Once: with a sandbox, which the callee now owns, or with why there is none. */
    void (*on_answer)(void *context, struct sandbox *sandbox, const struct error *why);
    void *context;
};

/*
 * Keeps enough waiting for `slots` jobs, as far as recent demand calls for. Starts nothing unasked. What
 * `spec` points to must outlive it, and so must `shortage`, which it starts when it is short of descriptors.
 */
struct pool *pool_new(const struct template_spec *spec, size_t slots, struct timer *shortage);
/* Nobody may be waiting on it. Sandboxes that it gave out live on. */
void pool_delete(struct pool *pool);

/* The answer may come before this returns. */
void pool_take(struct pool *pool, struct pool_request *request);
/* Accepts a request that is not waiting. */
void pool_withdraw(struct pool_request *request);

/* While nothing else runs: starts a spare, or has one touch its pages. False if there was nothing to do. */
bool pool_use_idle_time(struct pool *pool);
/* Whether its last try at starting a sandbox failed. */
bool pool_has_failed(const struct pool *pool);
/* Whether somebody waits for whom it could start no sandbox yet. */
bool pool_is_short(const struct pool *pool);
/* Tries again for those. */
void pool_refill(struct pool *pool);
/* Whether anybody waits on it. */
bool pool_is_wanted(const struct pool *pool);
