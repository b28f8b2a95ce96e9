/*
 * The job's connections as the proxy gets them from a relay (runner/lockgate_runner/tunnel.py): frames, in
 * one run of bytes each way. All that arrives is hostile. This file does no I/O.
 *
 * A frame is two little-endian 32-bit numbers: its kind plus 256 times the connection's slot, and a count.
 *
 *   Kind     From    Meaning
 *   OPEN     relay   A new connection, in a slot that is free.
 *   DATA     both    `count` bytes follow. Each side starts with TUNNEL_WINDOW_SIZE of credit for them.
 *   CREDIT   both    `count` bytes have been passed on, so as many more may be sent.
 *   END      both    No more data will come.
 *   RESET    both    The connection has failed. From the proxy, that frees the slot.
 *   CLOSE    proxy   It has ended well, and the slot is free.
 */
#pragma once

#include <event2/buffer.h>

#include "common/loop.h"
#include "executor/egress/journal.h"

enum {
    TUNNEL_WINDOW_SIZE = 64 * 1024,
    TUNNEL_HEADER_SIZE = 8,
};

enum tunnel_frame {
    TUNNEL_OPEN,
    TUNNEL_DATA,
    TUNNEL_CREDIT,
    TUNNEL_END,
    TUNNEL_RESET,
    TUNNEL_CLOSE,
};

struct tunnel_stream {
    struct tunnel_streams *all;
    struct evbuffer *received; /* NULL while the slot is free */
    size_t credit;             /* for sending */
    size_t unacknowledged;     /* read, and not yet given back as credit */
    bool ended;
    bool broken;
    /* It may have become readable or writable. Its owner sets these, and may not close it in the call. */
    loop_callback *on_change;
    void *context;
};

/* Start one with the first four members. */
struct tunnel_streams {
    struct evbuffer *input; /* the caller adds to this one, and drains the other */
    struct evbuffer *output;
    /* The callee owns the stream until it closes it. */
    void (*on_open)(void *context, struct tunnel_stream *stream);
    void *context;
    struct tunnel_stream slots[JOURNAL_MAX_OPEN];
};

/* Takes every whole frame from `input`. After a failure the tunnel is unusable. */
int tunnel_streams_receive(struct tunnel_streams *all, struct error *err);

/* Whether the next two would not fail with EAGAIN. */
bool tunnel_stream_is_readable(const struct tunnel_stream *stream);
bool tunnel_stream_is_writable(const struct tunnel_stream *stream);
/* These four are as read, evbuffer_write, shutdown and close on a socket that does not block. */
ssize_t tunnel_stream_read(struct tunnel_stream *stream, char *data, size_t size);
int tunnel_stream_write(struct tunnel_stream *stream, struct evbuffer *source);
void tunnel_stream_end(struct tunnel_stream *stream);
void tunnel_stream_close(struct tunnel_stream *stream, bool by_reset);
