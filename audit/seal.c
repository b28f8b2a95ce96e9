#include "audit/seal.h"

#include <endian.h>
#include <sodium.h>
#include <string.h>
#include <sys/param.h>

/* These are a stored format. */
enum {
    SLICE_SIZE = 64 * 1024,
    NONCE_SIZE = crypto_aead_xchacha20poly1305_ietf_NPUBBYTES,
    TAG_SIZE = crypto_aead_xchacha20poly1305_ietf_ABYTES
};

struct slice {
    uint8_t *data;
    size_t length;
    uint8_t nonce[NONCE_SIZE];
    struct buffer associated;
};

static void slice_release(struct slice *slice)
{
    buffer_release(&slice->associated);
}

/* An empty part has one slice too. */
static struct slice take_slice(struct sealing *sealing, const char *first_nonce)
{
    struct bytes part = sealing->parts[sealing->part];
    struct slice slice = {.data = (uint8_t *)part.data + sealing->offset,
                          .length = MIN(SLICE_SIZE, part.length - sealing->offset)};
    const uint64_t count[NONCE_SIZE / sizeof(uint64_t)] = {htole64(sealing->slices++)};

    memcpy(slice.nonce, first_nonce, NONCE_SIZE);
    sodium_add(slice.nonce, (const uint8_t *)count, NONCE_SIZE);
    buffer_printf(&slice.associated, "%zu %zu %zu %zu %s", sealing->part_count, sealing->part, part.length,
                  sealing->offset, sealing->tenant);
    sealing->offset += slice.length;
    if (sealing->offset == part.length) {
        sealing->part++;
        sealing->offset = 0;
    }
    return slice;
}

enum seal_outcome seal_encrypt(struct sealing *sealing, struct buffer *seal, size_t budget)
{
    if (seal->length == 0) {
        char nonce[NONCE_SIZE];

        randombytes_buf(nonce, sizeof(nonce));
        buffer_append(seal, nonce, sizeof(nonce));
    }
    for (size_t done = 0; sealing->part < sealing->part_count && done < budget;) {
        CLEANUP(slice_release) struct slice slice = take_slice(sealing, seal->data);
        uint8_t tag[TAG_SIZE];

        crypto_aead_xchacha20poly1305_ietf_encrypt_detached(
            slice.data, tag, NULL, slice.data, slice.length, (const uint8_t *)slice.associated.data,
            slice.associated.length, NULL, slice.nonce, sealing->key);
        buffer_append(seal, (const char *)tag, sizeof(tag));
        done += slice.length;
    }
    return sealing->part < sealing->part_count ? SEAL_MORE : SEAL_DONE;
}

enum seal_outcome seal_decrypt(struct sealing *sealing, struct bytes seal, size_t budget)
{
    for (size_t done = 0; sealing->part < sealing->part_count && done < budget;) {
        size_t tag_offset = NONCE_SIZE + sealing->slices * TAG_SIZE;

        if (seal.length < tag_offset + TAG_SIZE)
            return SEAL_BROKEN;

        CLEANUP(slice_release) struct slice slice = take_slice(sealing, seal.data);
        if (crypto_aead_xchacha20poly1305_ietf_decrypt_detached(
                slice.data, NULL, slice.data, slice.length, (const uint8_t *)seal.data + tag_offset,
                (const uint8_t *)slice.associated.data, slice.associated.length, slice.nonce,
                sealing->key) != 0)
            return SEAL_BROKEN;
        done += slice.length;
    }
    if (sealing->part < sealing->part_count)
        return SEAL_MORE;
    return sealing->part_count > 0 ? SEAL_DONE : SEAL_BROKEN; /* with no part, no tag was checked */
}
