/* The test namespace's file system: a sized tmpfs, with the host's programs and libraries shown read-only. */
#pragma once

#include "common/json.h"
#include "replay/namespace/namespace_cgroups.h"

struct scratch_root {
    struct host_path *paths;
    size_t count;
};

/* Opens what will be shown. Call it in the new mount namespace, before giving up the caller's user. */
int scratch_root_open(struct scratch_root *root, const json_t *exposed,
                      const struct namespace_cgroups *cgroups, struct error *err);
/* Builds the root and leaves the host's behind. Call it in the test namespace's pid and network namespaces.
 */
int scratch_root_enter(const struct scratch_root *root, struct error *err);
void scratch_root_release(struct scratch_root *root);
