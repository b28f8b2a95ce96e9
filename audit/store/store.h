/*
 * Finding and opening the log of a state folder, in whichever database it is. STATE/audit is the only folder
 * that the audit role can write:
 *
 *     audit.db      the log, unless it is in PostgreSQL
 *     postgres      in that case, where release 0.1.0 kept what is now in STATE_AUDIT_LOCATION
 *     signing.key   what all of a writer's secrets are derived from; the database never holds it
 *     head*.json    the latest signed head, one for each database that the folder has written to
 */
#pragma once

#include <sodium.h>

#include "audit/store/database.h"

#define STORE_FOLDER "audit"
#define STORE_DATABASE_FILE "audit.db"
#define STORE_KEY_FILE "signing.key"
#define AUTO_STORE CLEANUP(store_close)

enum {
    WRITER_NAME_SIZE = 256
};

struct audit_keys {
    uint8_t public_key[crypto_sign_PUBLICKEYBYTES];
    uint8_t signing_key[crypto_sign_SECRETKEYBYTES];
    /* Hashes requests, so that the log alone cannot confirm a guess at a value of `env`. */
    uint8_t request_key[crypto_generichash_KEYBYTES];
    /* Encrypts deferred jobs. Unlike the request key, it is never shared through the database. */
    uint8_t deferral_key[crypto_aead_xchacha20poly1305_ietf_KEYBYTES];
};

/* Start as {0}, and close it also after a failure to open. */
struct store {
    struct database *db;
    const char *folder;
    const char *postgres; /* the connection string, or NULL for SQLite */
    const char *head_path;
    /* Only when open for writing: */
    const char *writer;
    struct audit_keys keys;
    struct arena memory;
};

/* Tells readers which database the log is in. `postgres` is NULL for SQLite. It needs `serve`'s user. */
int store_note_location(const char *state, const char *postgres, struct error *err);
/* For a writer whose log is in PostgreSQL, first. The arguments are those of postgres_log_in. */
int store_log_in(struct store *store, const char *postgres, bool leaves_root, struct error *err);
/* Makes or migrates the log whose folder is the working folder. `writer` is the config's, and may be NULL. */
int store_open_writer(struct store *store, const char *writer, struct error *err);
/*
 * With NULL `postgres`, finds the log that the folder's service last wrote to. Fails with err->number ENOENT
 * when there is none, and EBADMSG when there was one.
 */
int store_find(struct store *store, const char *state, const char *postgres, struct error *err);
/*
 * Next, and failing in the same ways. If the audit role's user owns the folder, root becomes that user for
 * good, since the role may have made its files to attack their reader. So open any other file before this.
 */
int store_open_reader(struct store *store, struct error *err);
/* The name of each writer that has a chain, one a row. */
int store_list_writers(struct database *db, struct rows *writers, struct error *err);
void store_close(struct store *store);

/* Takes a turn at making or replacing the folder's files. Returns the descriptor whose closing ends it. */
int store_lock(const char *folder, struct error *err);
/* Readers see the old content or the new, never a part. */
int store_replace_file(const char *path, struct bytes content, bool sync, struct error *err);
