/* A relay's frames. No connection may hold more than its window, or get more credit. */
#include <stdlib.h>
#include <sys/param.h>

#include "executor/egress/tunnel_streams.h"

enum {
    PIECE_SIZE = 13
};

static void check(void *context)
{
    const struct tunnel_stream *stream = context;

    if (evbuffer_get_length(stream->received) > TUNNEL_WINDOW_SIZE || stream->credit > TUNNEL_WINDOW_SIZE)
        abort();
}

static void on_open(void *context, struct tunnel_stream *stream)
{
    (void)context;
    stream->on_change = check;
    stream->context = stream;
}

/* Sends back what has come, and closes what has ended. */
static void serve(struct tunnel_stream *stream, bool is_last)
{
    struct evbuffer *echo = evbuffer_new();
    char piece[PIECE_SIZE];
    ssize_t count = tunnel_stream_read(stream, piece, sizeof(piece));

    evbuffer_add(echo, piece, (size_t)MAX(count, 0));
    tunnel_stream_write(stream, echo);
    evbuffer_free(echo);
    if (is_last || (count <= 0 && stream->ended))
        tunnel_stream_close(stream, stream->broken);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct tunnel_streams all = {evbuffer_new(), evbuffer_new(), .on_open = on_open};
    bool is_last = size == 0;

    for (size_t at = 0; !is_last; at += PIECE_SIZE) {
        evbuffer_add(all.input, data + at, MIN(size - at, PIECE_SIZE));
        is_last = tunnel_streams_receive(&all, IGNORE_ERROR) < 0 || at + PIECE_SIZE >= size;
        for (size_t i = 0; i < COUNT_OF(all.slots); i++)
            if (all.slots[i].received)
                serve(&all.slots[i], is_last);
    }
    evbuffer_free(all.input);
    evbuffer_free(all.output);
    return 0;
}
