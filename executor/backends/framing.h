/*
 * The runner's messages as a stream of bytes, in the form of protocol/message.h. A link would copy an upload
 * whole and parse a reply of any size, each in one step of the executor's only loop.
 */
#pragma once

#include "protocol/message.h"

enum {
    /* More JSON than this is not parsed in the loop. */
    LARGE_JSON_SIZE = 32 * 1024
};

/* Takes the next bytes of the stream. They last only for the call, unless they lie in `owner`. */
typedef void frame_sink(void *context, struct bytes bytes, struct message *owner);

/* Consumes `header`. Large parts that lie in `owner`, which may be NULL, are passed on without a copy. */
void frame_write(json_t *header, const struct bytes *parts, size_t part_count, struct message *owner,
                 frame_sink *sink, void *context);

/* What it takes in is the job's, so hostile. */
struct frame_reader {
    size_t max_message_size;
    size_t max_header_size;
    size_t max_fds; /* that a prefix may announce; the caller receives them */
    struct buffer prefix;
    struct buffer body;
};

/*
 * Takes bytes from the front of `input`, and stops after a whole message, which it gives to the caller. One
 * with a large header is left undecoded: its `header` is NULL, and its type is "".
 */
int frame_read(struct frame_reader *reader, struct bytes *input, struct message **message, struct error *err);
/* How many bytes are known to be missing of the present message. */
size_t frame_bytes_due(const struct frame_reader *reader);
void frame_reader_release(struct frame_reader *reader);
/* A new message with the body of an undecoded one, which is left empty; NULL if it is malformed. For any
 * thread. */
struct message *frame_decode(struct message *undecoded, struct error *err);
