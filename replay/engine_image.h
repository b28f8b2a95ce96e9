/* A container image, taken from the operator's engine for the engines of the test namespaces. */
#pragma once

#include "common/arena.h"
#include "config/settings.h"

/* Its name in those engines. */
#define ENGINE_IMAGE_NAME "localhost/lockgate-replay"

struct engine_image {
    const char *daemon; /* the paths of dockerd and of the profile's `runtime` */
    const char *client;
    const char *archive;
    int64_t size_mib;
};

/* Writes the archive in `folder`. This is all that replay asks of the operator's engine. */
int engine_image_save(struct engine_image *image, const struct profile *profile, const char *folder,
                      struct arena *memory, struct error *err);
