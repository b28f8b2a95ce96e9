#include "protocol/token.h"

#include <endian.h>
#include <sodium.h>

void token_make(char out[TOKEN_SIZE])
{
    unsigned char random[TOKEN_BYTES];

    randombytes_buf(random, sizeof(random));
    sodium_bin2hex(out, TOKEN_SIZE, random, sizeof(random));
}

void digest_pieces(const struct bytes *pieces, size_t count, char out[DIGEST_SIZE])
{
    crypto_generichash_state state;
    unsigned char digest[DIGEST_BYTES];

    crypto_generichash_init(&state, NULL, 0, sizeof(digest));
    for (size_t i = 0; i < count; i++) {
        uint64_t length = htole64(pieces[i].length);

        crypto_generichash_update(&state, (const unsigned char *)&length, sizeof(length));
        crypto_generichash_update(&state, (const unsigned char *)pieces[i].data, pieces[i].length);
    }
    crypto_generichash_final(&state, digest, sizeof(digest));
    sodium_bin2hex(out, DIGEST_SIZE, digest, sizeof(digest));
}

void digest_bytes(struct bytes bytes, char out[DIGEST_SIZE])
{
    unsigned char digest[DIGEST_BYTES];

    crypto_generichash(digest, sizeof(digest), (const unsigned char *)bytes.data, bytes.length, NULL, 0);
    sodium_bin2hex(out, DIGEST_SIZE, digest, sizeof(digest));
}
