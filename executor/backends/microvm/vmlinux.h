/* The ELF kernel inside a bzImage. Firecracker has no boot loader, and takes only that. */
#pragma once

#include "common/buffer.h"

/* Appends it to `out`, up to the cap. `kernel` is a vmlinuz file's content. */
int vmlinux_unpack(struct bytes kernel, struct buffer *out, struct error *err);
