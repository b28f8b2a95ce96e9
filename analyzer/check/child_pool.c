#include "analyzer/check/child_pool.h"

#include <sched.h>
#include <sys/param.h>

/* A child's answers are read only when it is waited for. Asking does not wait while a batch is this small. */
enum {
    MAX_BATCH_COUNT = 32,
    MAX_BATCH_BYTES = 128 * 1024
};

size_t child_pool_best_size(void)
{
    cpu_set_t allowed;

    return sched_getaffinity(0, sizeof(allowed), &allowed) < 0
               ? 1
               : MIN((size_t)CPU_COUNT(&allowed), CHILD_POOL_MAX_SIZE);
}

int child_pool_open(struct child_pool *pool, struct error *err)
{
    pool->children[0] = confined_child_start(&pool->task, err);
    return pool->children[0] ? 0 : -1;
}

/* The child after the current one has the oldest batch. */
static int take_next_turn(struct child_pool *pool, struct error *err)
{
    pool->current = (pool->current + 1) % pool->size;
    pool->batch_count = pool->batch_bytes = 0;
    return pool->children[pool->current] ? confined_child_wait(pool->children[pool->current], err) : 0;
}

int child_pool_wait(struct child_pool *pool, struct error *err)
{
    for (size_t i = 0; i < pool->size; i++)
        if (take_next_turn(pool, err) < 0)
            return -1;
    return 0;
}

static int make_room(struct child_pool *pool, size_t bytes, struct error *err)
{
    if (bytes > MAX_BATCH_BYTES)
        return child_pool_wait(pool, err);
    return pool->batch_count == MAX_BATCH_COUNT || pool->batch_bytes + bytes > MAX_BATCH_BYTES
               ? take_next_turn(pool, err)
               : 0;
}

int child_pool_ask(struct child_pool *pool, const char *subject, json_t *header, const struct bytes *parts,
                   size_t part_count, struct error *err)
{
    AUTO_JSON json_t *held = header;
    size_t bytes = parts_size(parts, part_count);

    if (pool->size > 1 && make_room(pool, bytes, err) < 0)
        return -1;
    struct confined_child **child = &pool->children[pool->current];
    if (!*child && !(*child = confined_child_start(&pool->task, err)))
        return -1;
    pool->batch_count++;
    pool->batch_bytes += bytes;
    return confined_child_ask(*child, subject, json_incref(held), parts, part_count, err);
}

void child_pool_release(struct child_pool *pool)
{
    for (size_t i = 0; i < pool->size; i++)
        confined_child_release(&pool->children[i]);
}
