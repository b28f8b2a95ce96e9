/* CURVE keys, and files of them in ZeroMQ's certificate format, which pyzmq and CZMQ read too. */
#pragma once

#include "common/error.h"

enum {
    KEY_LENGTH = 40
};

/* Both in Z85. */
struct key_pair {
    char public[KEY_LENGTH + 1];
    char secret[KEY_LENGTH + 1]; /* "" when only the public half is known */
};

bool key_is_valid(const char *text);
/* Makes a file that only its owner can read. Never replaces one: that is EEXIST. */
int key_file_write(const char *path, struct bytes secret, struct error *err);
/* Makes a pair, and such a file for it. */
int key_file_create(const char *path, struct key_pair *keys, struct error *err);
/* Fails unless the file has both halves, and they belong together. */
int key_file_read(const char *path, struct key_pair *keys, struct error *err);
/* Takes a public key itself, a file that holds just that, or a certificate. */
int key_read_public(const char *key_or_path, struct key_pair *keys, struct error *err);
