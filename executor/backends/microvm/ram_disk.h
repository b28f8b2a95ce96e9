/* The kernel's half of an image: finding a kernel, and making the initial RAM disk for it. */
#pragma once

#include "executor/backends/microvm/image_build.h"
#include "executor/launcher/root_plan.h"

struct ram_disk {
    struct buffer content;
    bool lacks_vsock; /* the kernel has no driver for it */
};

/* The caller frees the path. */
char *ram_disk_find_kernel(const struct image_sources *sources, struct error *err);
/* Makes a cpio archive: the guest's init, the drivers that it loads, and the command that it becomes. */
int ram_disk_make(struct ram_disk *disk, const char *kernel, const char *modules, const char *python,
                  const struct scratch_spec *scratch, struct error *err);
void ram_disk_release(struct ram_disk *disk);
/* Appends one file or folder to a cpio archive. The last is named "TRAILER!!!". */
void ram_disk_add_entry(struct buffer *out, const char *path, mode_t mode, struct bytes content);
