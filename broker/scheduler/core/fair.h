/*
 * A queue that shares its servers fairly among tenants, and each tenant's part among its users. At both
 * levels the one with the fewest items in service goes first; among equals, the one whose service time lies
 * furthest back. So a newcomer gets the next free server, and long jobs buy no more time than short ones.
 *
 * A lane names the servers that can take an item, so that one which has to wait holds up no other.
 * No I/O: costs are arguments.
 */
#pragma once

#include <sys/queue.h>

#include "common/base.h"

/* Start one as {.owner = ...}. */
struct fair_item {
    TAILQ_ENTRY(fair_item) next;
    struct fair_flow *flow; /* NULL while it is neither waiting nor in service */
    bool in_service;
    void *owner;
};

struct fair_queue;

enum fair_access {
    FAIR_CLOSED,
    FAIR_OPEN,
    /* It leaves the server idle, or to a tenant whose turn is about as near, but to none that is well behind
     * it. */
    FAIR_YIELDING
};

typedef enum fair_access fair_filter(void *context, const char *tenant, const char *lane);

struct fair_queue *fair_new(void);
/* Every item must have been released. */
void fair_delete(struct fair_queue *queue);

void fair_push(struct fair_queue *queue, struct fair_item *item, const char *tenant, const char *lane,
               const char *user);
/* Puts the next item that `filter` allows into service, and returns its owner; NULL if there is none. */
void *fair_pop(struct fair_queue *queue, fair_filter *filter, void *context);
/* Takes the item out, whether it waited, was served for `cost_us`, or was not in the queue at all. */
void fair_release(struct fair_queue *queue, struct fair_item *item, int64_t cost_us);
/* How many users it remembers, for tests of its memory. */
size_t fair_flow_count(const struct fair_queue *queue);
