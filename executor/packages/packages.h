/* Gets a job the packages it asks for: checks the pins, then finds them in the cache or installs them. */
#pragma once

#include <sys/queue.h>

#include "executor/backends/backend.h"
#include "executor/packages/cache.h"
#include "executor/packages/package_source.h"

/* Start one as {.spec = ...}. What `spec` points to must outlive it. */
struct packages {
    const struct template_spec *spec;
    struct package_sources sources;
    LIST_HEAD(, shared_install) installs;
};

/* The caller owns it, and withdraws it before freeing it. */
struct package_request {
    TAILQ_ENTRY(package_request) queue;
    struct shared_install *shared; /* set while it waits */
    /*
     * Once. The callee owns the tree, and borrows `result`. Without a tree, that is the job's whole result;
     * with one, it is the installer's, or NULL if the packages were in the cache.
     */
    void (*on_answer)(void *context, struct package_tree *tree, const struct result *result);
    void *context;
};

/* `profile` may be NULL, and `pins` is untrusted. The answer may come before this returns. */
void packages_take(struct packages *packages, const char *state_folder, const struct profile *profile,
                   struct texts pins, struct package_request *request);
/* Accepts a request that is not waiting. An installation that nobody waits for is called off. */
void packages_withdraw(struct package_request *request);
