/*
 * Authenticated encryption of a message's parts, in place and a slice at a time. Each slice is bound to the
 * tenant, to its place and to the sizes of the parts. The seal is the nonce, then each slice's tag.
 */
#pragma once

#include "common/buffer.h"

enum seal_outcome {
    SEAL_DONE,
    SEAL_MORE,
    SEAL_BROKEN /* another key or tenant, or an edit */
};

/* Start with the first four members. The parts' bytes must be writable. */
struct sealing {
    const uint8_t *key;
    const char *tenant;
    const struct bytes *parts;
    size_t part_count;
    size_t part;   /* the next slice's */
    size_t offset; /* in that part */
    size_t slices; /* done so far */
};

/* Each goes on for about `budget` bytes. `seal` starts empty for the first. */
enum seal_outcome seal_encrypt(struct sealing *sealing, struct buffer *seal, size_t budget);
enum seal_outcome seal_decrypt(struct sealing *sealing, struct bytes seal, size_t budget);
