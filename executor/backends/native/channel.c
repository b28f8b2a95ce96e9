#include "executor/backends/native/channel.h"

#include <errno.h>
#include <event2/buffer.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>

enum {
    /* One read brings few messages, or a good piece of a large one. */
    MIN_READ_SIZE = 4096,
    MAX_READ_SIZE = 64 * 1024,
    WRITE_SIZE = 256 * 1024,
};

struct channel {
    struct event_base *loop;
    int fd;
    const struct channel_listener *listener;
    void *context;
    struct watch *readable;
    struct watch *writable; /* only while something is unsent */
    struct evbuffer *unsent;
    struct frame_reader reader;
    struct fd_list fds;
    bool delivering;
    bool deleted;
    char input[]; /* not on the stack, where each of its pages would be probed on every read */
};

void channel_delete(struct channel *channel)
{
    if (!channel)
        return;
    channel->deleted = true;
    if (channel->delivering)
        return;
    watch_free(channel->readable);
    watch_free(channel->writable);
    evbuffer_free(channel->unsent);
    frame_reader_release(&channel->reader);
    fd_list_close(&channel->fds);
    fd_close(&channel->fd);
    free(channel);
}

static int deliver(struct channel *channel, struct bytes input)
{
    while (input.length > 0 && !channel->deleted) {
        struct message *message;

        if (frame_read(&channel->reader, &input, &message, IGNORE_ERROR) < 0)
            return -1;
        if (!message)
            continue;
        message->fds = channel->fds;
        channel->fds.count = channel->reader.max_fds = 0;
        channel->listener->on_message(channel->context, message);
    }
    return 0;
}

static void on_readable(void *context)
{
    struct channel *channel = context;
    size_t size = MIN(MAX(frame_bytes_due(&channel->reader), MIN_READ_SIZE), MAX_READ_SIZE);
    ssize_t count =
        io_receive(channel->fd, channel->input, size, channel->reader.max_fds ? &channel->fds : NULL);

    if (count < 0 && errno == EAGAIN)
        return;
    channel->delivering = true;
    if (count <= 0 || deliver(channel, (struct bytes){channel->input, (size_t)count}) < 0) {
        watch_pause(channel->readable, true);
        channel->listener->on_close(channel->context, count > 0);
    }
    channel->delivering = false;
    if (channel->deleted)
        channel_delete(channel);
}

static void write_some(void *context)
{
    struct channel *channel = context;

    /* What the runner sent before it went is still read; the end of the stream then reports the close. */
    if (evbuffer_write_atmost(channel->unsent, channel->fd, WRITE_SIZE) < 0 && errno != EAGAIN) {
        evbuffer_drain(channel->unsent, evbuffer_get_length(channel->unsent));
        shutdown(channel->fd, SHUT_RDWR);
    }
    if (evbuffer_get_length(channel->unsent) == 0) {
        watch_free(channel->writable);
        channel->writable = NULL;
    } else if (!channel->writable) {
        channel->writable = watch_new(channel->loop, channel->fd, EV_WRITE, write_some, channel);
    }
}

static void give_back(const void *data, size_t length, void *owner)
{
    (void)data;
    (void)length;
    message_delete(owner);
}

static void add_unsent(void *unsent, struct bytes bytes, struct message *owner)
{
    if (owner)
        evbuffer_add_reference(unsent, bytes.data, bytes.length, give_back, message_lend(owner));
    else
        evbuffer_add(unsent, bytes.data, bytes.length);
}

void channel_send(struct channel *channel, json_t *header, const struct bytes *parts, size_t part_count,
                  struct message *owner)
{
    if (!channel) {
        json_decref(header);
        return;
    }
    frame_write(header, parts, part_count, owner, add_unsent, channel->unsent);
    write_some(channel);
}

size_t channel_backlog(const struct channel *channel)
{
    return channel ? evbuffer_get_length(channel->unsent) : 0;
}

void channel_end_input(struct channel *channel)
{
    shutdown(channel->fd, SHUT_RD);
}

struct channel *channel_new(struct event_base *loop, int fd, const struct job_limits *limits,
                            const struct channel_listener *listener, void *context)
{
    struct channel *channel = xmalloc(sizeof(*channel) + MAX_READ_SIZE);

    *channel = (struct channel){
        .loop = loop,
        .fd = fd,
        .listener = listener,
        .context = context,
        .readable = watch_new(loop, fd, EV_READ, on_readable, channel),
        .unsent = evbuffer_new(),
        .reader = {limits->reply_bytes + limits->files_bytes + MIB, limits->reply_bytes,
                   .max_fds = IO_MAX_FDS},
    };
    return channel;
}
