#include "broker/frames.h"

#include <errno.h>
#include <stdlib.h>

enum {
    USUAL_COUNT = 4,
    MIN_LENT_SIZE = 4 * 1024
};

/* A zmq_msg_t may only be moved by zmq_msg_move. */
static void grow(struct frames *frames, size_t capacity)
{
    zmq_msg_t *larger = xcalloc(capacity, sizeof(*larger));

    for (size_t i = 0; i < frames->count; i++) {
        zmq_msg_init(&larger[i]);
        zmq_msg_move(&larger[i], &frames->messages[i]);
    }
    free(frames->messages);
    frames->messages = larger;
}

bool frames_receive(void *socket, size_t max_count, struct frames *out)
{
    size_t capacity = 0;

    for (bool more = true; more;) {
        zmq_msg_t frame;

        zmq_msg_init(&frame);
        if (zmq_msg_recv(&frame, socket, ZMQ_DONTWAIT) < 0) {
            /* Messages arrive whole, so this can only be the first frame. */
            zmq_msg_close(&frame);
            frames_release(out);
            return false;
        }
        more = zmq_msg_more(&frame);
        out->total_count++;
        out->total_size += zmq_msg_size(&frame);
        out->truncated = out->count == max_count;
        if (!out->truncated) {
            if (out->count == capacity) {
                capacity = capacity ? 2 * capacity : USUAL_COUNT;
                grow(out, capacity);
            }
            zmq_msg_init(&out->messages[out->count]);
            zmq_msg_move(&out->messages[out->count++], &frame);
        }
        zmq_msg_close(&frame);
    }
    out->items = xcalloc(out->count, sizeof(*out->items));
    for (size_t i = 0; i < out->count; i++)
        out->items[i] = (struct bytes){zmq_msg_data(&out->messages[i]), zmq_msg_size(&out->messages[i])};
    return true;
}

const char *frames_property(const struct frames *frames, const char *name)
{
    const char *value = zmq_msg_gets(&frames->messages[frames->count - 1], name);

    return value ? value : "";
}

void frames_release(struct frames *frames)
{
    for (size_t i = 0; i < frames->count; i++)
        zmq_msg_close(&frames->messages[i]);
    free(frames->messages);
    free(frames->items);
    *frames = (struct frames){0};
}

static void give_back(void *data, void *owner)
{
    (void)data;
    message_delete(owner);
}

static bool send_frame(void *socket, struct bytes frame, int flags, struct message *owner)
{
    zmq_msg_t lent;

    if (frame.length < MIN_LENT_SIZE || !message_holds(owner, frame) ||
        zmq_msg_init_data(&lent, (void *)frame.data, frame.length, give_back, owner) < 0)
        return zmq_send(socket, frame.data, frame.length, flags) >= 0;
    message_lend(owner);
    if (zmq_msg_send(&lent, socket, flags) >= 0)
        return true;

    int failure = errno;
    zmq_msg_close(&lent);
    errno = failure;
    return false;
}

int frames_send(void *socket, const struct bytes *head, size_t head_count, const struct bytes *body,
                size_t body_count)
{
    return frames_lend(socket, head, head_count, body, body_count, NULL);
}

int frames_lend(void *socket, const struct bytes *head, size_t head_count, const struct bytes *body,
                size_t body_count, struct message *owner)
{
    size_t count = head_count + body_count;

    for (size_t i = 0; i < count; i++) {
        struct bytes frame = i < head_count ? head[i] : body[i - head_count];
        int flags = ZMQ_DONTWAIT | (i + 1 < count ? ZMQ_SNDMORE : 0);

        /* The high-water mark is checked at the first frame; a later failure is a peer that has just left. */
        if (!send_frame(socket, frame, flags, owner))
            return i == 0 ? errno : EPIPE;
    }
    return 0;
}

int socket_events(void *socket)
{
    int events = 0;
    size_t size = sizeof(events);

    return zmq_getsockopt(socket, ZMQ_EVENTS, &events, &size) == 0 ? events : 0;
}

struct watch *socket_watch(struct event_base *loop, void *socket, loop_callback *callback, void *context)
{
    int fd = -1;
    size_t size = sizeof(fd);

    if (zmq_getsockopt(socket, ZMQ_FD, &fd, &size) < 0)
        return NULL;
    return watch_new(loop, fd, EV_READ, callback, context);
}
