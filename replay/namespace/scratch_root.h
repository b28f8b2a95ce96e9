/* The test namespace's file system: a sized tmpfs, with the host's programs and libraries shown read-only. */
#pragma once

#include "protocol/field.h"
#include "replay/namespace/namespace_cgroups.h"

struct scratch_root {
    struct LIST_OF(struct host_path) paths;
    struct arena memory;
};

/* Opens what will be shown. Call it in the new mount namespace, before giving up the caller's user. */
int scratch_root_open(struct scratch_root *root, struct texts exposed,
                      const struct namespace_cgroups *cgroups, struct error *err);
/* Builds the root and leaves the host's behind. Call it in the new pid and network namespaces. */
int scratch_root_enter(const struct scratch_root *root, struct error *err);
void scratch_root_release(struct scratch_root *root);
