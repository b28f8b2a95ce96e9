/* Stores a bundle from a thread of its own: that takes seconds for large packages, and jobs go on meanwhile.
 */
#pragma once

#include "executor/packages/cache.h"
#include "protocol/message.h"

struct cache_write {
    const char *profile;
    const char *key;
    size_t limit_bytes;
    struct package_bundle bundle;
};

/*
 * Takes the body of `message`, which the bundle points into. Returns a descriptor that brings one struct
 * error, which is empty on success; or -1. If that is closed early, the bundle is still stored.
 */
int cache_writer_start(const struct cache_write *order, struct message *message, struct error *err);
