/* Unguessable names for jobs and sessions, and the digests of requests. Call sodium_init first. */
#pragma once

#include "common/base.h"

enum {
    TOKEN_BYTES = 16,
    TOKEN_SIZE = 2 * TOKEN_BYTES + 1,
    DIGEST_BYTES = 32,
    DIGEST_SIZE = 2 * DIGEST_BYTES + 1
};

void token_make(char out[TOKEN_SIZE]);
/* BLAKE2b, in hex, of a sequence. Moving a boundary between the pieces changes it. */
void digest_pieces(const struct bytes *pieces, size_t count, char out[DIGEST_SIZE]);
/* BLAKE2b-256, in hex, as `b2sum -l 256` prints it. */
void digest_bytes(struct bytes bytes, char out[DIGEST_SIZE]);
