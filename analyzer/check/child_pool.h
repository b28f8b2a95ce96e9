/*
 * Confined children that take turns, each with a batch of requests, so that many files use several
 * processors. Answers still arrive in the order of the requests. The functions are like those of
 * confined_child.h.
 */
#pragma once

#include "protocol/confined_child.h"

enum {
    CHILD_POOL_MAX_SIZE = 4
};

/* Set the first two members. A further child is started when its first turn comes. */
struct child_pool {
    struct confined_task task;
    size_t size;

    struct confined_child *children[CHILD_POOL_MAX_SIZE];
    size_t current;
    size_t batch_count;
    size_t batch_bytes;
};

/* One for each processor that this process may use, up to the most. */
size_t child_pool_best_size(void);
/* Starts the first child, before the caller has read any input. */
int child_pool_open(struct child_pool *pool, struct error *err);
int child_pool_ask(struct child_pool *pool, const char *subject, json_t *header, const struct bytes *parts,
                   size_t part_count, struct error *err);
int child_pool_wait(struct child_pool *pool, struct error *err);
void child_pool_release(struct child_pool *pool);
