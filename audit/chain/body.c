#include "audit/chain/body.h"

#include <string.h>
#include <sys/param.h>

#include "protocol/link.h"

/* These are a stored format. No attachment is as large as the mark would say. */
#define MANIFEST_MARK "\xff\xff\xff\xff"
#define PART_TAG 'p'
#define CHUNK_TAG 'c'

enum {
    ENTRY_HEAD_SIZE = 1 + MESSAGE_NUMBER_SIZE,
    MAX_PARTS = MESSAGE_MAX_PARTS + 1 /* a deferred job has its seal too */
};

static void append_number(struct buffer *out, size_t number)
{
    char encoded[MESSAGE_NUMBER_SIZE];

    message_write_number(encoded, number);
    buffer_append(out, encoded, sizeof(encoded));
}

static struct bytes after(struct bytes bytes, size_t skipped)
{
    return (struct bytes){bytes.data + skipped, bytes.length - skipped};
}

struct body_row body_pack(const struct bytes *parts, size_t count, struct buffer *packed)
{
    for (size_t i = 1; i < count; i++) {
        append_number(packed, parts[i].length);
        buffer_append(packed, parts[i].data, parts[i].length);
    }
    return (struct body_row){count > 0 ? parts[0] : bytes_of(""), buffer_bytes(packed)};
}

void manifest_append(struct buffer *manifest, struct piece piece)
{
    if (manifest->length == 0)
        buffer_append_string(manifest, MANIFEST_MARK);
    buffer_append(manifest, &(char){piece.is_chunk ? CHUNK_TAG : PART_TAG}, 1);
    append_number(manifest, piece.size);
    buffer_append(manifest, piece.bytes.data, piece.bytes.length);
}

bool manifest_find(struct body_row row, struct bytes *entries)
{
    struct bytes mark = bytes_of(MANIFEST_MARK);

    if (row.attachments.length < mark.length || memcmp(row.attachments.data, mark.data, mark.length) != 0)
        return false;
    *entries = after(row.attachments, mark.length);
    return true;
}

bool manifest_next(struct bytes *entries, struct piece *piece)
{
    if (entries->length < ENTRY_HEAD_SIZE)
        return false;

    struct bytes rest = after(*entries, ENTRY_HEAD_SIZE);
    piece->is_chunk = entries->data[0] == CHUNK_TAG;
    piece->size = message_read_number(entries->data + 1);
    piece->bytes = (struct bytes){rest.data, piece->is_chunk ? HASH_SIZE : piece->size};
    if (piece->bytes.length > rest.length ||
        (piece->is_chunk ? piece->size > MAX_CHUNK_SIZE : entries->data[0] != PART_TAG))
        return false;
    *entries = after(rest, piece->bytes.length);
    return true;
}

bool manifest_is_loadable(struct bytes entries)
{
    size_t count = 0;
    size_t size = 0;

    for (struct piece piece; manifest_next(&entries, &piece);) {
        if (piece.is_chunk && count == 0)
            return false;
        count += !piece.is_chunk;
        size += piece.size + !piece.is_chunk;
    }
    return entries.length == 0 && count > 0 && count <= MAX_PARTS && size <= LINK_MAX_MESSAGE_SIZE;
}

void body_add_part(struct body *body, struct bytes part)
{
    body->parts = arena_grow(&body->storage.memory, body->parts, body->count, sizeof(*body->parts));
    body->parts[body->count++] = part;
}

/* Stops at damage. */
static void unpack(struct body *body, struct body_row row)
{
    body_add_part(body, row.content);
    for (struct bytes rest = row.attachments;
         rest.length >= MESSAGE_NUMBER_SIZE && body->count < MAX_PARTS;) {
        size_t size = message_read_number(rest.data);

        rest = after(rest, MESSAGE_NUMBER_SIZE);
        if (size > rest.length)
            return;
        body_add_part(body, (struct bytes){rest.data, size});
        rest = after(rest, size);
    }
}

/* Gives each part its place in the owner, with a NUL between two. False at damage. */
static bool lay_out(struct body *body, struct bytes entries)
{
    struct bytes rest = entries;
    size_t size = 0;

    if (!manifest_is_loadable(entries))
        return false;
    for (struct piece piece; manifest_next(&rest, &piece);) {
        if (!piece.is_chunk)
            body_add_part(body, (struct bytes){0});
        body->parts[body->count - 1].length += piece.size;
        size += piece.size + !piece.is_chunk;
    }
    body->owner = message_wrap(xmalloc(size + 1), size + 1);
    body->unread = entries;
    for (size_t i = 0, offset = 1; i < body->count; offset += body->parts[i++].length + 1)
        body->parts[i].data = body->owner->body + offset;
    return true;
}

static void count_as_gone(struct body *body)
{
    body->count = 0;
    body->unread.length = 0;
}

static int open_row(struct database *db, const char *sql, int64_t position, struct body *body,
                    struct error *err)
{
    struct bytes entries;

    body_release(body);
    if (database_query(db, sql, PARAMETERS(SQL_INTEGER(position)), &body->storage, err) < 0)
        return -1;
    body->position = position;
    if (body->storage.count == 0)
        return 0;

    struct body_row row = {rows_at(&body->storage, 0)[0].bytes, rows_at(&body->storage, 0)[1].bytes};
    if (!manifest_find(row, &entries))
        unpack(body, row);
    else if (!lay_out(body, entries))
        count_as_gone(body);
    return 0;
}

/* Reads the next entry. */
static int read_piece(struct database *db, struct body *body, size_t *cost, struct error *err)
{
    AUTO_ROWS struct rows rows = {0};
    struct bytes rest = body->unread;
    struct piece piece = {0};

    manifest_next(&rest, &piece); /* lay_out has checked them all */

    struct bytes content = piece.bytes;
    if (piece.is_chunk) {
        if (database_query(db, "SELECT content FROM chunks WHERE digest = $1",
                           PARAMETERS(SQL_BLOB(piece.bytes)), &rows, err) < 0)
            return -1;
        if (rows.count == 0 || rows_at(&rows, 0)->bytes.length != piece.size) {
            count_as_gone(body);
            return 0;
        }
        content = rows_at(&rows, 0)->bytes;
    } else {
        body->owner->body[body->filled++] = '\0';
    }
    if (piece.size > 0)
        memcpy(body->owner->body + body->filled, content.data, piece.size);
    body->filled += piece.size;
    body->owner->body[body->filled] = '\0';
    body->unread = rest;
    *cost += piece.is_chunk ? MAX(piece.size, MIN_CHUNK_COST) : piece.size;
    return 0;
}

int body_load_step(struct database *db, const char *sql, int64_t position, struct body *body,
                   struct error *err)
{
    if (body->position != position && open_row(db, sql, position, body, err) < 0)
        return -1;
    for (size_t cost = 0; body->unread.length > 0 && cost < STEP_BYTES;)
        if (read_piece(db, body, &cost, err) < 0)
            return -1;
    return body->unread.length > 0 ? STEP_AGAIN : 0;
}

int body_load_first(struct database *db, int64_t position, size_t count, struct body *body, struct error *err)
{
    if (open_row(db, SELECT_BODY, position, body, err) < 0)
        return -1;
    body->count = MIN(body->count, count);

    size_t wanted = parts_size(body->parts, body->count) + body->count;
    for (size_t cost = 0; body->unread.length > 0 && body->filled < wanted;)
        if (read_piece(db, body, &cost, err) < 0)
            return -1;
    body->unread.length = 0;
    return 0;
}

int body_load(struct database *db, int64_t position, struct body *body, struct error *err)
{
    return body_load_first(db, position, SIZE_MAX, body, err);
}

struct bytes body_part(const struct body *body, size_t index)
{
    return index < body->count ? body->parts[index] : bytes_of("");
}

void body_release(struct body *body)
{
    message_delete(body->owner);
    rows_release(&body->storage);
    *body = (struct body){0};
}
