/* Memory that is freed all at once. */
#pragma once

#include "common/base.h"

#define AUTO_ARENA CLEANUP(arena_release)
#define ARENA_NEW(arena, type) ((type *)arena_allocate(arena, sizeof(type)))

/* Start one as {0}. */
struct arena {
    struct arena_chunk *chunks;
    size_t chunk_size;
    char *free;
    size_t free_size;
};

/* Zeroed. */
__attribute__((returns_nonnull)) void *arena_allocate(struct arena *arena, size_t size);
/* A copy with a NUL after it. */
struct bytes arena_copy(struct arena *arena, struct bytes text);
/* Moves a string from malloc into the arena. Accepts NULL. */
char *arena_take(struct arena *arena, char *string);
#define arena_printf(arena, ...) arena_take(arena, xasprintf(__VA_ARGS__))
void arena_release(struct arena *arena);

/* Adds an item to a {items, count} list that is empty or came from arena_grow, and gives its address. */
#define ARENA_APPEND(arena, list)                                                                           \
    ((list)->items = arena_grow(arena, (list)->items, (list)->count, sizeof(__typeof__((list)->items[0]))), \
     &(list)->items[(list)->count++])
/* An array that has the `count` items of `items`, and room for one more. */
__attribute__((returns_nonnull)) void *arena_grow(struct arena *arena, void *items, size_t count,
                                                  size_t item_size);
