/* The enclosure's file system: a sized tmpfs, with the host's programs and libraries shown read-only. */
#pragma once

#include "common/json.h"
#include "replay/caps.h"

struct scratch_root {
    struct graft *grafts;
    size_t count;
};

/* Opens what will be shown. Call it in the new mount namespace, before giving up the caller's user. */
int scratch_root_open(struct scratch_root *root, const json_t *exposed, const struct caps *caps,
                      struct error *err);
/* Builds the root and leaves the host's behind. Call it in the enclosure's pid and network namespaces. */
int scratch_root_enter(const struct scratch_root *root, struct error *err);
void scratch_root_release(struct scratch_root *root);
