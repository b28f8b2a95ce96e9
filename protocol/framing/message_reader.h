/* Puts a link's bytes back together into messages, whether they were sent whole or in slices. */
#pragma once

#include "common/table.h"
#include "protocol/message.h"

/* A message that is being read: first its prefix, then its body. */
struct partial_message {
    char prefix[MESSAGE_PREFIX_SIZE];
    char *body;
    size_t body_size;
    size_t filled;
    uint32_t lane_number;
};

/* Start one with the first three members set, and the rest zero. */
struct message_reader {
    bool trusted; /* the peer may send slices, and any header */
    size_t max_message_size;
    size_t max_header_size;
    struct fd_list fds; /* the caller adds those that arrive, and each message takes its own */

    struct partial_message unsliced;
    struct table lanes;             /* by number, the partial message of each that is within one */
    struct partial_message *sliced; /* the one of them that the next `slice_left` bytes are for */
    size_t slice_left;
};

/*
 * Takes bytes from the front of `input`, and stops at the end of a message. Sets `*message` to it, or to NULL
 * if the input ran out first. After a failure the reader can only be released.
 */
int message_reader_take(struct message_reader *reader, struct bytes *input, struct message **message,
                        struct error *err);
void message_reader_release(struct message_reader *reader);
