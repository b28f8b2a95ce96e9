/* `lockgate image build`. executor/shim/image_file.h describes what it makes. */
#pragma once

#include "config/config.h"

struct image_sources {
    const struct profile *profile;
    const struct survey *root; /* of the unpacked image that a workspace's is made from; or NULL */
    const char *python;        /* the host's; with a `root`, the one in it */
    const char *kernel;        /* NULL for the newest in /boot */
    const char *modules;       /* NULL for that kernel's folder in /lib/modules */
};

/* The profile's interpreter on this host, for the caller to free; NULL if there is none. */
char *image_find_python(const struct profile *profile, const struct pipeline_options *options,
                        struct error *err);
/* Replaces `path` only with a whole image. If Firecracker cannot boot that, `no_vmlinux` is set to why. */
int image_build(const struct image_sources *sources, const char *path, struct error *no_vmlinux,
                struct error *err);
