/* The socket to a native sandbox's runner. */
#pragma once

#include "common/loop.h"
#include "executor/backends/framing.h"
#include "executor/sandbox/job_limits.h"

struct channel_listener {
    /* Owns the message, which is as from frame_read. Only the first, which is the jail's, can bring
     * descriptors. */
    void (*on_message)(void *context, struct message *message);
    /* At most once, and nothing follows. */
    void (*on_close)(void *context, bool is_malformed);
};

/* Takes over `fd`, which must not block. Callbacks come only from the loop. */
struct channel *channel_new(struct event_base *loop, int fd, const struct job_limits *limits,
                            const struct channel_listener *listener, void *context);
/* Accepts NULL, and is safe inside the callbacks. */
void channel_delete(struct channel *channel);

/* As frame_write. Accepts a NULL channel. */
void channel_send(struct channel *channel, json_t *header, const struct bytes *parts, size_t part_count,
                  struct message *owner);
/* Bytes that are still unsent. Accepts NULL. */
size_t channel_backlog(const struct channel *channel);
/* Ends the stream after what has been written to it, whoever still holds the other end. */
void channel_end_input(struct channel *channel);
