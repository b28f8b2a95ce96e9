/*
 * Installed packages, on disk. The executor's working folder is STATE_PACKAGES, which several services may
 * share. In it, each profile has a folder with:
 *
 *   trees/DIGEST/site-TIME/   the files; DIGEST is the SHA-256 of their names, modes and content
 *   trees/DIGEST/about.json   its packages and size; out of a job's sight, and locked by each user
 *   recipes/KEY               a link to the tree that this request gave
 *
 * A tree appears and disappears by a rename, and is never changed in between.
 */
#pragma once

#include "executor/launcher/requests.h"
#include "executor/packages/bundle.h"

enum {
    /* The launcher has to pass through, as another user. The state folder keeps all others out. */
    CACHE_FOLDER_MODE = 0755
};

/* A tree that is not evicted until it is released. */
struct package_tree {
    struct package_tree_id id; /* never used again for another tree, nor for this one after its eviction */
    json_t *packages;
    int lock_fd;
};

/* The key of everything that decides an installation. The caller frees it. */
char *cache_key(const json_t *recipe);
/* NULL if it is not there. Never blocks. */
struct package_tree *cache_find(const char *profile, const char *key);
/* Where its files are, from the executor's working folder. The caller frees it. */
char *cache_tree_path(const char *profile, const struct package_tree_id *id);
/* Accepts NULL. */
void package_tree_release(struct package_tree *tree);

/*
 * Stores in the cache that is the current folder, first evicting the trees longest unused, as far as the
 * limit needs. Blocks. Fails with err->number EFBIG if the bundle could never fit.
 */
int cache_store(const char *key, const struct package_bundle *bundle, size_t limit_bytes, struct error *err);
