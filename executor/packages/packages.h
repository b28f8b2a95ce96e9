/* Gets a job the packages that it asks for: checks the pins, then finds them in the cache or installs them.
 */
#pragma once

#include <sys/queue.h>

#include "executor/backends/backend.h"
#include "executor/packages/cache.h"

struct packages;

/* A wish for packages. The caller owns it, and withdraws it before freeing it. */
struct package_request {
    TAILQ_ENTRY(package_request) queue;
    struct package_order *order; /* set while it waits */
    /*
     * Once. The callee owns both. Without a tree, `result` is the job's whole result; with one, it holds the
     * fields to add to it.
     */
    void (*on_answer)(void *context, struct package_tree *tree, json_t *result);
    void *context;
};

/* Profile name to survey, for each profile that offers packages. Blocks. NULL if one of them cannot. */
json_t *packages_survey(json_t *profiles, struct error *err);

/* What `spec` points to must outlive it. Takes over `surveys`. */
struct packages *packages_new(const struct template_spec *spec, const char *state_folder, json_t *surveys);
/* Takes over `surveys`. */
void packages_reload(struct packages *packages, json_t *surveys);
/* Nobody may be waiting. */
void packages_delete(struct packages *packages);

/* `pins` is the request's untrusted list. The answer may come before this returns. */
void packages_take(struct packages *packages, const char *profile_name, const json_t *profile,
                   const json_t *pins, struct package_request *request);
/* Accepts a request that is not waiting. An installation that nobody waits for is called off. */
void packages_withdraw(struct package_request *request);
