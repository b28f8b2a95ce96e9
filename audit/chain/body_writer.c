#include "audit/chain/body_writer.h"

#include <sys/param.h>

#include "audit/store/wal.h"

/* 2^64 over the golden ratio, which spreads each byte over the hash's top bits. */
#define SPREAD UINT64_C(0x9e3779b97f4a7c15)

/* None of these is a stored format: a manifest says where the cuts are. */
enum {
    /* A chunk costs its commit five more pages, so a smaller part stays in the row, while that has room. */
    MIN_CHUNKED_PART = 16 * 1024,
    MAX_INLINE_BYTES = 64 * 1024,
    TINY_PART = 64, /* about what its name in the manifest and its use would take */
    MIN_CUT = 32 * 1024,
    HASH_BITS = 64, /* also the number of bytes that the hash depends on */
    CUT_BITS = 15
};

/*
 * The content decides where a chunk ends, by a rolling hash. Two results that differ only in the length of
 * their ids then share all but their first chunks.
 */
static size_t find_cut(struct bytes text)
{
    size_t end = MIN(text.length, MAX_CHUNK_SIZE);
    uint64_t hash = 0;

    for (size_t i = MIN_CUT - HASH_BITS; i < end; i++) {
        hash = (hash << 1) + ((uint8_t)text.data[i] + UINT64_C(1)) * SPREAD;
        if (hash >> (HASH_BITS - CUT_BITS) == 0 && i >= MIN_CUT)
            return i;
    }
    return end;
}

/* Lists parts in the manifest up to one that has chunks to cut. False when none is left. */
static bool find_uncut(struct body_writer *writer)
{
    while (writer->uncut.length == 0 && writer->next_part < writer->count) {
        struct bytes part = writer->parts[writer->next_part++];
        bool has_room =
            part.length < MIN_CHUNKED_PART && writer->inline_bytes + part.length <= MAX_INLINE_BYTES;

        if (!has_room && part.length > TINY_PART) {
            writer->uncut = part;
            part.length = 0;
        }
        writer->inline_bytes += part.length;
        manifest_append(&writer->manifest, (struct piece){.size = part.length, .bytes = part});
    }
    return writer->uncut.length > 0;
}

static void cut_chunk(struct body_writer *writer, const char *tenant)
{
    struct chunk *chunk = ARENA_APPEND(&writer->memory, &writer->chunks);
    size_t size = find_cut(writer->uncut);

    chunk->content = (struct bytes){writer->uncut.data, size};
    chunk_digest(bytes_of(tenant), chunk->content, chunk->digest);
    manifest_append(&writer->manifest, (struct piece){true, size, {chunk->digest, HASH_SIZE}});
    writer->uncut = (struct bytes){writer->uncut.data + size, writer->uncut.length - size};
}

static bool has_chunks_left(struct body_writer *writer)
{
    return (size_t)writer->holder.chunk_count < writer->chunks.count || find_uncut(writer);
}

/* At most, since some of it may be stored already. */
static size_t bytes_left(const struct body_writer *writer)
{
    size_t left = parts_size(writer->parts, writer->count);

    for (int64_t i = 0; i < writer->holder.chunk_count; i++)
        left -= writer->chunks.items[i].content.length;
    return left;
}

static int store_some(struct body_writer *writer, struct database *db, const char *tenant, struct error *err)
{
    bool fits = false;

    for (size_t cost = 0; cost < STEP_BYTES && has_chunks_left(writer);) {
        int64_t id;

        if ((size_t)writer->holder.chunk_count == writer->chunks.count)
            cut_chunk(writer, tenant);

        const struct chunk *chunk = &writer->chunks.items[writer->holder.chunk_count];
        if (chunk_find(db, chunk, &id, err) < 0)
            return -1;
        /* Half of a body must not take the room in which other results could be stored whole. */
        if (!id && !fits && wal_check_fit(db->wal, bytes_left(writer), err) < 0)
            return -1;
        fits |= !id;
        if (holder_take(db, &writer->holder, tenant, chunk, id, err) < 0)
            return -1;
        cost += MAX(id ? chunk->content.length / 2 : chunk->content.length, MIN_CHUNK_COST);
    }
    return holder_save(db, &writer->holder, err);
}

int body_writer_step(struct body_writer *writer, struct chain *chain, const char *tenant,
                     const struct bytes *parts, size_t count, struct error *err)
{
    writer->parts = parts;
    writer->count = count;
    if (parts_size(parts, count) < MIN_CHUNKED_PART || (writer->chunks.count == 0 && !find_uncut(writer)))
        return 0;
    if (holder_open(chain, &writer->holder, err) < 0)
        return -1;
    if ((size_t)writer->holder.chunk_count > writer->chunks.count)
        return error_set(err, "the table holders is damaged");
    if (store_some(writer, chain->db, tenant, err) < 0)
        return -1;
    if (!has_chunks_left(writer))
        return 0;
    wal_note_bulk(chain->db->wal);
    return STEP_AGAIN;
}

struct body_row body_writer_row(struct body_writer *writer)
{
    if (writer->holder.id)
        return (struct body_row){bytes_of(""), buffer_bytes(&writer->manifest)};
    buffer_clear(&writer->packed);
    return body_pack(writer->parts, writer->count, &writer->packed);
}

int body_writer_bind(struct body_writer *writer, struct chain *chain, const char *state, int64_t position,
                     struct error *err)
{
    if (!writer->holder.id)
        return 0;
    writer->bound = true;
    chain->added_bytes += writer->holder.added_bytes;
    return holder_bind(chain->db, writer->holder.id, state, position, err);
}

int body_writer_append(struct body_writer *writer, struct chain *chain, struct record *record,
                       const struct details *details, struct error *err)
{
    if (!writer->holder.id)
        return chain_append(chain, record, details, writer->parts, writer->count, err);

    struct body_row row = body_writer_row(writer);
    if (chain_append_row(chain, record, details, &row, err) < 0)
        return -1;
    return body_writer_bind(writer, chain, HOLDER_BODY, record->position, err);
}

void body_writer_release(struct body_writer *writer, struct sweep *sweep)
{
    if (writer->holder.id && !writer->bound)
        sweep_abandon(sweep, writer->holder.id);
    buffer_release(&writer->manifest);
    buffer_release(&writer->packed);
    arena_release(&writer->memory);
    *writer = (struct body_writer){0};
}
