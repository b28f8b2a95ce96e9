#include "executor/egress/tunnel_streams.h"

#include <errno.h>
#include <sys/param.h>

#include "protocol/message.h"

enum {
    KINDS_PER_SLOT = 256,
    LEAST_CREDIT = TUNNEL_WINDOW_SIZE / 4,
};

static void send_frame(struct tunnel_stream *stream, enum tunnel_frame kind, size_t count)
{
    char header[TUNNEL_HEADER_SIZE];

    message_write_number(header, kind + KINDS_PER_SLOT * (size_t)(stream - stream->all->slots));
    message_write_number(header + MESSAGE_NUMBER_SIZE, count);
    evbuffer_add(stream->all->output, header, sizeof(header));
}

/* By a copy: moving the pieces would let each one-byte frame keep a block of memory. */
static void copy_bytes(struct evbuffer *to, struct evbuffer *from, size_t count)
{
    if (count == 0)
        return;
    evbuffer_add(to, evbuffer_pullup(from, (ev_ssize_t)count), count);
    evbuffer_drain(from, count);
}

static int take_data(struct tunnel_stream *stream, size_t count, struct error *err)
{
    size_t used = evbuffer_get_length(stream->received) + stream->unacknowledged;

    if (stream->ended || count > TUNNEL_WINDOW_SIZE - used)
        return error_set(err, "the sandbox sent more on a connection than it may");
    copy_bytes(stream->received, stream->all->input, count);
    return 0;
}

static int take_frame(struct tunnel_streams *all, struct tunnel_stream *stream, enum tunnel_frame kind,
                      size_t count, struct error *err)
{
    if (kind == TUNNEL_OPEN) {
        if (stream->received)
            return error_set(err, "the sandbox opened a connection twice");
        *stream = (struct tunnel_stream){all, evbuffer_new(), .credit = TUNNEL_WINDOW_SIZE};
        all->on_open(all->context, stream);
        return 0;
    }
    if (!stream->received) { /* it was on its way when the connection was closed */
        evbuffer_drain(all->input, kind == TUNNEL_DATA ? count : 0);
        return 0;
    }
    if (kind == TUNNEL_DATA && take_data(stream, count, err) < 0)
        return -1;
    if (kind == TUNNEL_CREDIT && (stream->credit += count) > TUNNEL_WINDOW_SIZE)
        return error_set(err, "the sandbox acknowledged bytes that it was not sent");
    stream->ended |= kind == TUNNEL_END || kind == TUNNEL_RESET;
    stream->broken |= kind == TUNNEL_RESET;
    stream->on_change(stream->context);
    return 0;
}

int tunnel_streams_receive(struct tunnel_streams *all, struct error *err)
{
    char header[TUNNEL_HEADER_SIZE];

    while (evbuffer_copyout(all->input, header, sizeof(header)) == (ev_ssize_t)sizeof(header)) {
        size_t kind = message_read_number(header) % KINDS_PER_SLOT;
        size_t slot = message_read_number(header) / KINDS_PER_SLOT;
        size_t count = message_read_number(header + MESSAGE_NUMBER_SIZE);

        if (kind > TUNNEL_RESET || slot >= COUNT_OF(all->slots) || count > TUNNEL_WINDOW_SIZE)
            return error_set(err, "the sandbox sent a malformed frame");
        if (kind == TUNNEL_DATA && evbuffer_get_length(all->input) < sizeof(header) + count)
            return 0;
        evbuffer_drain(all->input, sizeof(header));
        if (take_frame(all, &all->slots[slot], (enum tunnel_frame)kind, count, err) < 0)
            return -1;
    }
    return 0;
}

bool tunnel_stream_is_readable(const struct tunnel_stream *stream)
{
    return stream->ended || evbuffer_get_length(stream->received) > 0;
}

bool tunnel_stream_is_writable(const struct tunnel_stream *stream)
{
    return stream->broken || stream->credit > 0;
}

ssize_t tunnel_stream_read(struct tunnel_stream *stream, char *data, size_t size)
{
    int count = evbuffer_remove(stream->received, data, size);

    if (count <= 0) {
        errno = stream->broken ? ECONNRESET : EAGAIN;
        return stream->ended && !stream->broken ? 0 : -1;
    }
    stream->unacknowledged += (size_t)count;
    if (stream->unacknowledged >= LEAST_CREDIT) {
        send_frame(stream, TUNNEL_CREDIT, stream->unacknowledged);
        stream->unacknowledged = 0;
    }
    return count;
}

int tunnel_stream_write(struct tunnel_stream *stream, struct evbuffer *source)
{
    size_t count = MIN(evbuffer_get_length(source), stream->credit);

    if (stream->broken || count == 0) {
        errno = stream->broken ? EPIPE : EAGAIN;
        return -1;
    }
    stream->credit -= count;
    send_frame(stream, TUNNEL_DATA, count);
    copy_bytes(stream->all->output, source, count);
    return (int)count;
}

void tunnel_stream_end(struct tunnel_stream *stream)
{
    send_frame(stream, TUNNEL_END, 0);
}

void tunnel_stream_close(struct tunnel_stream *stream, bool by_reset)
{
    send_frame(stream, by_reset ? TUNNEL_RESET : TUNNEL_CLOSE, 0);
    evbuffer_free(stream->received);
    stream->received = NULL;
}
