#include "audit/chain/keys.h"

#include <errno.h>
#include <fcntl.h>

#include "audit/store/folder.h"
#include "common/buffer.h"

#define KEY_FILE "signing.key"
#define DERIVATION_CONTEXT "lockgate"

enum {
    SIGNING_KEY_ID = 1,
    REQUEST_KEY_ID = 2
};

int keys_load(const char *folder, struct keys *keys, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" KEY_FILE, folder);
    AUTO_BUFFER struct buffer master = {.cap = crypto_kdf_KEYBYTES};
    uint8_t seed[crypto_sign_SEEDBYTES];

    if (buffer_read_file(&master, AT_FDCWD, path, err) < 0)
        return -1;
    if (master.length != crypto_kdf_KEYBYTES)
        return error_set(err, "%s is damaged (restore it, or remove it to get a new key)", path);
    crypto_kdf_derive_from_key(seed, sizeof(seed), SIGNING_KEY_ID, DERIVATION_CONTEXT,
                               (uint8_t *)master.data);
    crypto_kdf_derive_from_key(keys->request_key, sizeof(keys->request_key), REQUEST_KEY_ID,
                               DERIVATION_CONTEXT, (uint8_t *)master.data);
    crypto_sign_seed_keypair(keys->public_key, keys->signing_key, seed);
    sodium_memzero(seed, sizeof(seed));
    sodium_memzero(master.data, master.length);
    return 0;
}

int keys_load_or_create(const char *folder, struct keys *keys, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" KEY_FILE, folder);
    char master[crypto_kdf_KEYBYTES];

    if (keys_load(folder, keys, err) == 0)
        return 0;
    if (err->number != ENOENT)
        return -1;
    randombytes_buf(master, sizeof(master));

    int result = folder_replace_file(path, (struct bytes){master, sizeof(master)}, true, err);
    sodium_memzero(master, sizeof(master));
    return result < 0 ? -1 : keys_load(folder, keys, err);
}
