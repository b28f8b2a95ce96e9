#include "analyzer/intern.h"

#include <sodium.h>

enum {
    FIRST_TABLE_SIZE = 128
};

struct hash_entry {
    struct hash_entry *next;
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

static struct hash_entry *first_in_bucket(const struct hash_table *table, uint64_t hash)
{
    return table->size ? table->buckets[hash & (table->size - 1)] : NULL;
}

static void link_entry(struct hash_table *table, struct hash_entry *entry)
{
    entry->next = first_in_bucket(table, entry->hash);
    table->buckets[entry->hash & (table->size - 1)] = entry;
}

static void grow(struct arena *arena, struct hash_table *table)
{
    struct hash_table old = *table;

    table->size = old.size ? old.size * 4 : FIRST_TABLE_SIZE;
    table->buckets = arena_allocate(arena, table->size * sizeof(struct hash_entry *));
    for (size_t i = 0; i < old.size; i++) {
        for (struct hash_entry *entry = old.buckets[i], *next; entry; entry = next) {
            next = entry->next;
            link_entry(table, entry);
        }
    }
}

static struct hash_entry *add_entry(struct arena *arena, struct hash_table *table, uint64_t hash)
{
    struct hash_entry *entry = ARENA_NEW(arena, struct hash_entry);

    if (table->count++ == table->size)
        grow(arena, table);
    entry->hash = hash;
    link_entry(table, entry);
    return entry;
}

static uint64_t hash_text(const struct interner *strings, struct bytes text)
{
    uint64_t hash;

    crypto_shorthash((unsigned char *)&hash, (const unsigned char *)text.data, text.length, strings->key);
    return hash;
}

static const char *find_text(const struct interner *strings, struct bytes text, uint64_t hash)
{
    for (const struct hash_entry *entry = first_in_bucket(&strings->table, hash); entry; entry = entry->next)
        if (entry->hash == hash && bytes_equal(entry->text, text))
            return entry->text.data;
    return NULL;
}

const char *interner_find(const struct interner *strings, struct bytes text)
{
    return find_text(strings, text, hash_text(strings, text));
}

const char *interner_add(struct interner *strings, struct bytes text)
{
    uint64_t hash = hash_text(strings, text);
    const char *found = find_text(strings, text, hash);

    if (found)
        return found;
    struct hash_entry *entry = add_entry(strings->arena, &strings->table, hash);
    entry->text = arena_copy(strings->arena, text);
    return entry->text.data;
}

void interner_visit(const struct interner *strings, void (*visit)(void *context, struct bytes text),
                    void *context)
{
    for (size_t i = 0; i < strings->table.size; i++)
        for (const struct hash_entry *entry = strings->table.buckets[i]; entry; entry = entry->next)
            visit(context, entry->text);
}

/* Fibonacci hashing, with the well-mixed high half folded into the low one. */
static uint64_t hash_pair(const void *first, const void *second)
{
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    const int half = 32;
    uint64_t hash = ((uintptr_t)first * golden_ratio + (uintptr_t)second) * golden_ratio;

    return hash ^ hash >> half;
}

static struct hash_entry *find_pair(const struct pair_map *pairs, const void *first, const void *second)
{
    struct hash_entry *entry = first_in_bucket(&pairs->table, hash_pair(first, second));

    while (entry && (entry->first != first || entry->second != second))
        entry = entry->next;
    return entry;
}

void *pair_map_get(const struct pair_map *pairs, const void *first, const void *second)
{
    const struct hash_entry *entry = find_pair(pairs, first, second);

    return entry ? entry->value : NULL;
}

void **pair_map_slot(struct pair_map *pairs, const void *first, const void *second)
{
    struct hash_entry *entry = find_pair(pairs, first, second);

    if (!entry) {
        entry = add_entry(pairs->arena, &pairs->table, hash_pair(first, second));
        entry->first = first;
        entry->second = second;
    }
    return &entry->value;
}

bool pair_map_add(struct pair_map *pairs, const void *first, const void *second)
{
    void **slot = pair_map_slot(pairs, first, second);
    bool is_new = !*slot;

    *slot = pairs;
    return is_new;
}
