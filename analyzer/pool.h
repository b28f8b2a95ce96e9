/* Memory that is freed all at once, with interned strings and a map keyed by pointers. */
#pragma once

#include "common/base.h"

#define AUTO_POOL CLEANUP(pool_release)
#define POOL_NEW(pool, type) ((type *)pool_allocate(pool, sizeof(type)))

enum {
    POOL_KEY_SIZE = 16
};

struct pool_table {
    struct pool_entry **buckets;
    size_t size; /* 0 or a power of two */
    size_t count;
};

/* Start one as {0}, with a secret `key` if the strings are untrusted: else they could be made to collide. */
struct pool {
    unsigned char key[POOL_KEY_SIZE];
    struct pool_chunk *chunks;
    char *free;
    size_t free_size;
    struct pool_table strings;
    struct pool_table pairs;
};

/* Zeroed. */
__attribute__((returns_nonnull)) void *pool_allocate(struct pool *pool, size_t size);
/* A copy with a NUL after it. */
struct bytes pool_copy(struct pool *pool, struct bytes text);
/* The pool's one copy of this text, so that equal strings are equal pointers. */
const char *pool_intern(struct pool *pool, struct bytes text);
/* NULL unless the text has been interned. */
const char *pool_find(const struct pool *pool, struct bytes text);

/* Where the value for this pair of pointers is kept. It starts as NULL, and never moves. */
void **pool_slot(struct pool *pool, const void *first, const void *second);
void *pool_get(const struct pool *pool, const void *first, const void *second);

void pool_release(struct pool *pool);
