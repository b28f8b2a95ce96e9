/* The runner's channel, carried in `channel` messages of the relay's, so that output can pass in between. */
#pragma once

#include "protocol/link.h"

enum {
    TUNNEL_CHUNK_SIZE = 64 * 1024
};

/* The receiving side. What it takes in is the job's, so hostile. */
struct tunnel {
    size_t max_message_size;
    size_t max_header_size;
    struct buffer prefix;
    struct buffer body;
};

/* As link_send. */
void tunnel_send(struct link *link, json_t *header, const struct bytes *parts, size_t part_count);
/* Takes bytes from the front of `input`, and stops after a whole message, which it gives to the caller. */
int tunnel_receive(struct tunnel *tunnel, struct bytes *input, struct message **message, struct error *err);
void tunnel_release(struct tunnel *tunnel);
