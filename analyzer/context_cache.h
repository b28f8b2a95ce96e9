/*
 * The analyzer's copies of sessions' contexts. Any may be dropped, since the scheduler can send it again.
 * Only for the loop's thread: an analysis takes its session's context out, and puts it back when it is done.
 */
#pragma once

#include <sys/queue.h>

#include "common/json.h"
#include "common/loop.h"
#include "common/table.h"

/* Of the changes that the contexts were made from. In memory they take about ten times that. */
#define CONTEXT_CACHE_SIZE (16 * MIB)

struct kept_context {
    LIST_ENTRY(kept_context) next;
    int64_t session;
    int64_t version;
    size_t changes_size;
    json_t *json;
    struct background *freeing;
};

/* Start one as {.loop = ...}. */
struct context_cache {
    struct event_base *loop;
    struct table by_session;
    LIST_HEAD(, kept_context) kept;
    LIST_HEAD(, kept_context) dropped; /* a thread is freeing each */
    size_t size;
};

/* The session's context at `version`, which is an empty one for 0; NULL if the cache lacks it. */
struct kept_context *context_cache_take(struct context_cache *cache, int64_t session, int64_t version);
/* Each takes over `context`, and accepts NULL. */
void context_cache_put(struct context_cache *cache, struct kept_context *context);
void context_cache_discard(struct context_cache *cache, struct kept_context *context);

void context_cache_drop(struct context_cache *cache, int64_t session);
/* Leaves it empty, and ready for use. */
void context_cache_clear(struct context_cache *cache);
