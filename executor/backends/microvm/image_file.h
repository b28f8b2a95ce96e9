/*
 * A microVM's image: one file, which is also the guest's disk. An erofs file system comes first, then the
 * kernel and the initial RAM disk. erofs leaves its first KiB unused, and a line of JSON there says where
 * those two are.
 */
#pragma once

#include "config/config.h"

enum image_piece {
    IMAGE_KERNEL,
    IMAGE_RAM_DISK,
    IMAGE_PIECE_COUNT,
};

struct image_sources {
    const char *python;
    const char *kernel;  /* NULL for the newest in /boot */
    const char *modules; /* NULL for that kernel's folder in /lib/modules */
    const struct limits *limits;
};

/* The profile's interpreter on this host, for the caller to free; NULL if there is none. */
char *image_find_python(const struct profile *profile, const struct pipeline_options *options,
                        struct error *err);
/* Replaces `path` only with a whole image. */
int image_build(const struct image_sources *sources, const char *path, struct error *err);
/* Appends the pieces to the file system in `fd`, and says where they are. */
int image_seal(int fd, const struct bytes pieces[IMAGE_PIECE_COUNT], struct error *err);

/* A read-only descriptor, if the file is a whole image in this version's format. */
int image_open(const char *path, struct error *err);
/* A copy of the piece in a sealed memory file. */
int image_extract(int fd, enum image_piece piece, struct error *err);
