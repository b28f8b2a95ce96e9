/* The kernel's half of an image: finding a kernel, and making the initial RAM disk for it. */
#pragma once

#include "executor/backends/microvm/image_build.h"
#include "executor/launcher/root_plan.h"

/* The caller frees the path. */
char *ram_disk_find_kernel(const struct image_sources *sources, struct error *err);
/* Appends a cpio archive: the guest's init, the drivers that it loads, and the command that it becomes. */
int ram_disk_make(struct buffer *out, const char *kernel, const char *modules, const char *python,
                  const struct scratch_spec *scratch, struct error *err);
