/*
 * One installation, from the index to the cache. The processes:
 *
 *   installer   A sandbox like a job's, which runs runner/install_packages.py and pip, and no package's code.
 *               Its proxy allows the index and its file hosts. It hands back the files in its last message.
 *   writer      A fork of the executor, without capabilities and confined to the cache, which unpacks them.
 */
#pragma once

#include "executor/backends/backend.h"
#include "executor/packages/package_source.h"

struct install;

struct install_request {
    /* These are borrowed for the call. */
    const struct template_spec *spec; /* its profile and preload are ignored */
    const struct profile *profile;
    const struct package_source *source;
    const json_t *recipe;
    /* These must outlive the installation. */
    const char *cache_folder;
    const char *key;
    /*
     * Once, from the event loop. `result` is borrowed: its status is `ok` once the key is in the cache, and
     * it has the installer's `egress` and `denials`. The callee deletes the installation.
     */
    void (*on_end)(void *context, const struct result *result);
    void *context;
};

struct install *install_new(const struct install_request *request, struct error *err);
/* Calls it off, if it has not ended. */
void install_delete(struct install *install);
