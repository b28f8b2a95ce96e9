/*
 * Gets a job the packages that it asks for: finds them in the cache, or installs them in two steps.
 *
 *   installer   A sandbox like a job's, which runs runner/install_packages.py and pip, and no package's code.
 *               Its proxy allows the index and its file hosts. It hands back the files in its last message.
 *   writer      A thread of the executor, which unpacks them into the cache.
 */
#pragma once

#include <sys/queue.h>

#include "executor/backends/backend.h"
#include "executor/packages/cache.h"

/* Start one with the first two members, which must outlive it. */
struct packages {
    struct event_base *loop;
    struct launcher_client *launcher;
    LIST_HEAD(, install) installs;
};

/* The caller owns it, and withdraws it before freeing it. */
struct package_request {
    TAILQ_ENTRY(package_request) queue;
    struct install *install; /* set while it waits */
    /*
     * Once. The callee owns the tree, and borrows `result`. Without a tree, that is the job's whole result;
     * with one, it is the installer's, or NULL if the packages were in the cache.
     */
    void (*on_answer)(void *context, struct package_tree *tree, const struct result *result);
    void *context;
};

/* `profile` may be NULL, and `pins` is untrusted. The answer may come before this returns. */
void packages_take(struct packages *packages, const struct profile *profile, struct texts pins,
                   struct package_request *request);
/* Accepts a request that is not waiting. An installation that nobody waits for is called off. */
void packages_withdraw(struct package_request *request);
