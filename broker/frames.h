/* One multipart ZeroMQ message, in and out. Nothing here blocks. */
#pragma once

#include <zmq.h>

#include "common/loop.h"
#include "protocol/message.h"

#define AUTO_FRAMES CLEANUP(frames_release)

/* Start one as {0}. */
struct frames {
    struct bytes *items;
    size_t count;
    bool truncated;     /* there were more frames than asked for */
    size_t total_count; /* with those */
    size_t total_size;
    zmq_msg_t *messages;
};

/* False when nothing is waiting. Frames beyond `max_count` are discarded. */
bool frames_receive(void *socket, size_t max_count, struct frames *out);
/* A property of the connection that the message came by, such as "User-Id"; "" when it has none. */
const char *frames_property(const struct frames *frames, const char *name);
void frames_release(struct frames *frames);

/*
 * Sends `head`, then `body`, as one message. Returns 0, EAGAIN when the peer's queue is full or there is no
 * peer yet, or another errno when the message can never be sent.
 */
int frames_send(void *socket, const struct bytes *head, size_t head_count, const struct bytes *body,
                size_t body_count);
/* The same. Frames that lie in `owner`, which may be NULL, are not copied: it is kept until they are sent. */
int frames_lend(void *socket, const struct bytes *head, size_t head_count, const struct bytes *body,
                size_t body_count, struct message *owner);
/* The socket's ZMQ_POLLIN and ZMQ_POLLOUT. Its ZMQ_FD only signals again after this has been called. */
int socket_events(void *socket);
/* Has the loop call back on each such signal. NULL on failure. */
struct watch *socket_watch(struct event_base *loop, void *socket, loop_callback *callback, void *context);
