/* Two hash tables that live in an arena: interned strings, and a map keyed by pairs of pointers. */
#pragma once

#include "common/arena.h"

enum {
    INTERNER_KEY_SIZE = 16
};

struct hash_table {
    struct hash_entry **buckets;
    size_t size; /* 0 or a power of two */
    size_t count;
};

struct interner {
    struct arena *arena;
    const unsigned char *key; /* secret, or untrusted strings could be made to collide */
    struct hash_table table;
};

struct pair_map {
    struct arena *arena;
    struct hash_table table;
};

/* The one copy of this text, so that equal strings are equal pointers. */
const char *interner_add(struct interner *strings, struct bytes text);
/* NULL unless the text has been interned. */
const char *interner_find(const struct interner *strings, struct bytes text);
void interner_visit(const struct interner *strings, void (*visit)(void *context, struct bytes text),
                    void *context);

/* Where the value for this pair of pointers is kept. It starts as NULL, and never moves. */
void **pair_map_slot(struct pair_map *pairs, const void *first, const void *second);
void *pair_map_get(const struct pair_map *pairs, const void *first, const void *second);
/* Uses the map as a set. False if the pair was there already. */
bool pair_map_add(struct pair_map *pairs, const void *first, const void *second);
