#include "common/arena.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Chunks double in size, so that a small message holds little and a large tree needs few. */
enum {
    FIRST_CHUNK_SIZE = 512,
    LAST_CHUNK_SIZE = 32 * 1024,
    ALIGNMENT = sizeof(uint64_t)
};

struct arena_chunk {
    struct arena_chunk *next;
    uint64_t data[];
};

void *arena_allocate(struct arena *arena, size_t size)
{
    size = size / ALIGNMENT * ALIGNMENT + (size % ALIGNMENT || size == 0 ? ALIGNMENT : 0);
    if (size > arena->free_size) {
        arena->chunk_size = MIN(MAX(2 * arena->chunk_size, FIRST_CHUNK_SIZE), LAST_CHUNK_SIZE);

        bool alone = size > MAX(arena->chunk_size / 4, FIRST_CHUNK_SIZE);
        struct arena_chunk *chunk = xmalloc(sizeof(*chunk) + (alone ? size : arena->chunk_size));

        chunk->next = arena->chunks;
        arena->chunks = chunk;
        if (alone)
            return memset(chunk->data, 0, size);
        arena->free = (char *)chunk->data;
        arena->free_size = arena->chunk_size;
    }
    void *memory = arena->free;
    arena->free += size;
    arena->free_size -= size;
    return memset(memory, 0, size);
}

struct bytes arena_copy(struct arena *arena, struct bytes text)
{
    char *copy = arena_allocate(arena, text.length + 1);

    if (text.length > 0)
        memcpy(copy, text.data, text.length);
    return (struct bytes){copy, text.length};
}

char *arena_take(struct arena *arena, char *string)
{
    AUTO_FREE char *taken = string;

    return taken ? (char *)arena_copy(arena, bytes_of(taken)).data : NULL;
}

/* An array's room is the next power of two, so it need not be stored. */
void *arena_grow(struct arena *arena, void *items, size_t count, size_t item_size)
{
    if (count == 0)
        return arena_allocate(arena, item_size);
    if (!powerof2(count))
        return items;
    return memcpy(arena_allocate(arena, 2 * count * item_size), items, count * item_size);
}

void arena_release(struct arena *arena)
{
    for (struct arena_chunk *chunk = arena->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    *arena = (struct arena){0};
}
