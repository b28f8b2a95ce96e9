/*
 * Sends a tree of the package cache to a relay that can mount nothing of the host's, before its runner starts
 * (runner/lockgate_runner/package_stream.py). Only one piece is held at a time.
 *
 *   package_file   `executable`, and two parts: a path within the tree, and the next bytes of that file
 *   package_end
 */
#pragma once

#include "protocol/link.h"

struct package_stream;

/* `link` must outlive it. `on_failure` comes from the loop, and may delete both. */
struct package_stream *package_stream_new(struct event_base *loop, struct link *link, const char *tree,
                                          void (*on_failure)(void *context, const struct error *why),
                                          void *context);
/* Call it when the link has written all that it had queued. These two accept NULL. */
void package_stream_resume(struct package_stream *stream);
void package_stream_delete(struct package_stream *stream);
