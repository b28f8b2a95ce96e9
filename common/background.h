/* Work that takes too long for an event loop, done on a thread of its own and at a lower priority. */
#pragma once

#include "common/loop.h"

struct background;

/*
 * Calls `work` on a new thread, and then `on_done` from the loop, which must free this. Until then the
 * context is the thread's. The process needs `threads` in its confinement.
 */
struct background *background_start(struct event_base *loop, loop_callback *work, loop_callback *on_done,
                                    void *context);
/* Waits for `work` to return. `on_done` is not called afterwards. Accepts NULL. */
void background_free(struct background *background);
