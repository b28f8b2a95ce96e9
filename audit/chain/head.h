/*
 * Signed heads. A chain alone shows neither a cut tail nor a rewriting of everything after some point; a
 * head, kept where the log's attacker cannot reach, shows both. A file of heads has one JSON object a line.
 */
#pragma once

#include "audit/chain/chain.h"
#include "audit/store/store.h"

#define AUTO_HEADS CLEANUP(heads_release)

struct head {
    char writer[WRITER_NAME_SIZE];
    struct tip tip;
    int64_t time_us;
    uint8_t public_key[crypto_sign_PUBLICKEYBYTES];
    uint8_t signature[crypto_sign_BYTES];
};

/* Start as {0}. */
struct heads {
    struct head *items;
    size_t count;
};

struct head head_sign(const struct audit_keys *keys, const char *writer, const struct tip *tip,
                      int64_t time_us);
/* Appends one line. */
void head_append(struct buffer *out, const struct head *head);
/*
 * Adds every head of the file. Fails with err->number EBADMSG at a line that is not a head, signed by the key
 * that it names. Whose key that is, is the caller's question.
 */
int heads_load(struct heads *heads, const char *path, struct error *err);
/* Adds the head that was last saved in the audit folder, if there is one. */
int heads_load_saved(struct heads *heads, const struct store *store, struct error *err);
void heads_release(struct heads *heads);
