/*
 * A record's body: parts, in a row of two columns. A small one has its first part in `content`, and the
 * others in `attachments`, each after its size. A large one has a manifest in `attachments`, which names its
 * chunks by digest. Either way the record holds the digest of the row.
 */
#pragma once

#include "audit/chain/record.h"
#include "protocol/message.h"

#define AUTO_BODY CLEANUP(body_release)
#define SELECT_BODY "SELECT content, attachments FROM bodies WHERE position = $1"

enum {
    MAX_CHUNK_SIZE = 128 * 1024,
    /* How much of a large body is read or written before other tenants get a turn. */
    STEP_BYTES = 256 * 1024,
    /* What a smaller chunk counts as, since its statements cost as much. */
    MIN_CHUNK_COST = 16 * 1024,
    /* Returned, in place of 0, by a function that has done one step and must be called again. */
    STEP_AGAIN = 1
};

struct body_row {
    struct bytes content;
    struct bytes attachments;
};

/* The row of a small body, which borrows from the parts and from `packed`. */
struct body_row body_pack(const struct bytes *parts, size_t count, struct buffer *packed);

/* A manifest's entry. Each part starts with one that holds its bytes, or none, and goes on with its chunks.
 */
struct piece {
    bool is_chunk;
    size_t size;
    struct bytes bytes; /* a chunk's digest */
};

void manifest_append(struct buffer *manifest, struct piece piece);
/* False for the row of a small body. */
bool manifest_find(struct body_row row, struct bytes *entries);
/* False at the end, and at damage, which leaves `entries` not empty. */
bool manifest_next(struct bytes *entries, struct piece *piece);
/* Whether readers accept its layout. Each chunk must also have the size that its entry gives. */
bool manifest_is_loadable(struct bytes entries);

/* The first part is the code, its runnable text, the result or the note; the others are attachments. Start as
 * {0}. */
struct body {
    struct bytes *parts;   /* the first is followed by a NUL */
    size_t count;          /* 0 when there is no body, or no longer */
    struct message *owner; /* of a large body's bytes */
    struct rows storage;
    int64_t position;
    struct bytes unread; /* of the manifest. The parts are whole once this is empty. */
    size_t filled;
};

/* A body that lacks a chunk counts as gone: damage is for `audit verify` to report. */
int body_load(struct database *db, int64_t position, struct body *body, struct error *err);
/* The same for at most the first `count` parts. */
int body_load_first(struct database *db, int64_t position, size_t count, struct body *body,
                    struct error *err);
/* One step of it, from the row that `sql` finds as SELECT_BODY does. Another position starts afresh. */
int body_load_step(struct database *db, const char *sql, int64_t position, struct body *body,
                   struct error *err);
/* Borrows `part`. */
void body_add_part(struct body *body, struct bytes part);
/* Empty when there is no such part. */
struct bytes body_part(const struct body *body, size_t index);
void body_release(struct body *body);
