/* A writer's secrets, all derived from one file in its audit folder. The database never holds that file. */
#pragma once

#include <sodium.h>

#include "common/error.h"

struct keys {
    uint8_t public_key[crypto_sign_PUBLICKEYBYTES];
    uint8_t signing_key[crypto_sign_SECRETKEYBYTES];
    /* Hashes requests, so that the log alone cannot confirm a guess at a value of `env`. */
    uint8_t request_key[crypto_generichash_KEYBYTES];
};

/* Fails with err->number ENOENT when there is no key file. */
int keys_load(const char *folder, struct keys *keys, struct error *err);
/* Only under folder_lock. */
int keys_load_or_create(const char *folder, struct keys *keys, struct error *err);
