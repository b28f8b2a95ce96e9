#include "analyzer/pool.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

enum {
    CHUNK_SIZE = 32 * 1024,
    FIRST_TABLE_SIZE = 128,
    ALIGNMENT = sizeof(uint64_t)
};

struct pool_chunk {
    struct pool_chunk *next;
    uint64_t data[];
};

struct pool_entry {
    struct pool_entry *next;
    uint64_t hash;
    union {
        struct bytes text;
        struct {
            const void *first;
            const void *second;
            void *value;
        };
    };
};

void *pool_allocate(struct pool *pool, size_t size)
{
    size = size / ALIGNMENT * ALIGNMENT + (size % ALIGNMENT || size == 0 ? ALIGNMENT : 0);
    if (size > pool->free_size) {
        bool alone = size > CHUNK_SIZE / 4;
        struct pool_chunk *chunk = xmalloc(sizeof(*chunk) + (alone ? size : CHUNK_SIZE));

        chunk->next = pool->chunks;
        pool->chunks = chunk;
        if (alone)
            return memset(chunk->data, 0, size);
        pool->free = (char *)chunk->data;
        pool->free_size = CHUNK_SIZE;
    }
    void *memory = pool->free;
    pool->free += size;
    pool->free_size -= size;
    return memset(memory, 0, size);
}

struct bytes pool_copy(struct pool *pool, struct bytes text)
{
    char *copy = pool_allocate(pool, text.length + 1);

    if (text.length > 0)
        memcpy(copy, text.data, text.length);
    return (struct bytes){copy, text.length};
}

static struct pool_entry *table_bucket(const struct pool_table *table, uint64_t hash)
{
    return table->size ? table->buckets[hash & (table->size - 1)] : NULL;
}

static void table_link(struct pool_table *table, struct pool_entry *entry)
{
    entry->next = table_bucket(table, entry->hash);
    table->buckets[entry->hash & (table->size - 1)] = entry;
}

static void table_grow(struct pool_table *table)
{
    struct pool_table old = *table;

    table->size = old.size ? old.size * 4 : FIRST_TABLE_SIZE;
    table->buckets = xcalloc(table->size, sizeof(struct pool_entry *));
    for (size_t i = 0; i < old.size; i++) {
        for (struct pool_entry *entry = old.buckets[i], *next; entry; entry = next) {
            next = entry->next;
            table_link(table, entry);
        }
    }
    free(old.buckets);
}

static struct pool_entry *table_add(struct pool *pool, struct pool_table *table, uint64_t hash)
{
    struct pool_entry *entry = POOL_NEW(pool, struct pool_entry);

    if (table->count++ == table->size)
        table_grow(table);
    entry->hash = hash;
    table_link(table, entry);
    return entry;
}

static uint64_t hash_text(const struct pool *pool, struct bytes text)
{
    uint64_t hash;

    crypto_shorthash((unsigned char *)&hash, (const unsigned char *)text.data, text.length, pool->key);
    return hash;
}

static const char *find_text(const struct pool *pool, struct bytes text, uint64_t hash)
{
    for (const struct pool_entry *entry = table_bucket(&pool->strings, hash); entry; entry = entry->next)
        if (entry->hash == hash && bytes_equal(entry->text, text))
            return entry->text.data;
    return NULL;
}

const char *pool_find(const struct pool *pool, struct bytes text)
{
    return find_text(pool, text, hash_text(pool, text));
}

const char *pool_intern(struct pool *pool, struct bytes text)
{
    uint64_t hash = hash_text(pool, text);
    const char *found = find_text(pool, text, hash);

    if (found)
        return found;
    struct pool_entry *entry = table_add(pool, &pool->strings, hash);
    entry->text = pool_copy(pool, text);
    return entry->text.data;
}

/* Fibonacci hashing, with the well-mixed high half folded into the low one. */
static uint64_t hash_pair(const void *first, const void *second)
{
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    const int half = 32;
    uint64_t hash = ((uintptr_t)first * golden_ratio + (uintptr_t)second) * golden_ratio;

    return hash ^ hash >> half;
}

static struct pool_entry *find_pair(const struct pool *pool, const void *first, const void *second)
{
    struct pool_entry *entry = table_bucket(&pool->pairs, hash_pair(first, second));

    while (entry && (entry->first != first || entry->second != second))
        entry = entry->next;
    return entry;
}

void *pool_get(const struct pool *pool, const void *first, const void *second)
{
    const struct pool_entry *entry = find_pair(pool, first, second);

    return entry ? entry->value : NULL;
}

void **pool_slot(struct pool *pool, const void *first, const void *second)
{
    struct pool_entry *entry = find_pair(pool, first, second);

    if (!entry) {
        entry = table_add(pool, &pool->pairs, hash_pair(first, second));
        entry->first = first;
        entry->second = second;
    }
    return &entry->value;
}

void pool_release(struct pool *pool)
{
    for (struct pool_chunk *chunk = pool->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    free(pool->strings.buckets);
    free(pool->pairs.buckets);
    *pool = (struct pool){0};
}
