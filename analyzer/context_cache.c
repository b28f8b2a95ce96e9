#include "analyzer/context_cache.h"

#include <stdlib.h>

#include "common/background.h"

enum {
    /* A larger context takes too long to free on the loop. */
    MAX_QUICK_SIZE = 64 * 1024
};

static void free_json(void *context)
{
    json_release(&((struct kept_context *)context)->json);
}

static void on_freed(void *context)
{
    struct kept_context *kept = context;

    background_free(kept->freeing);
    LIST_REMOVE(kept, next);
    free(kept);
}

void context_cache_discard(struct context_cache *cache, struct kept_context *context)
{
    if (context && context->changes_size > MAX_QUICK_SIZE) {
        LIST_INSERT_HEAD(&cache->dropped, context, next);
        context->freeing = background_start(cache->loop, free_json, on_freed, context);
    } else if (context) {
        json_decref(context->json);
        free(context);
    }
}

static struct kept_context *take_out(struct context_cache *cache, int64_t session)
{
    struct kept_context *context = table_get(&cache->by_session, TABLE_KEY(session));

    if (context) {
        table_remove(&cache->by_session, TABLE_KEY(session));
        LIST_REMOVE(context, next);
        cache->size -= context->changes_size;
    }
    return context;
}

void context_cache_drop(struct context_cache *cache, int64_t session)
{
    context_cache_discard(cache, take_out(cache, session));
}

struct kept_context *context_cache_take(struct context_cache *cache, int64_t session, int64_t version)
{
    struct kept_context *context = take_out(cache, session);

    if (context && context->version == version)
        return context;
    context_cache_discard(cache, context);
    if (version != 0)
        return NULL;
    context = xmalloc(sizeof(*context));
    *context = (struct kept_context){.session = session, .json = json_object()};
    return context;
}

/* Not the oldest, or one tenant's few large sessions would push out everyone's small ones. */
static void drop_largest(struct context_cache *cache)
{
    const struct kept_context *largest = LIST_FIRST(&cache->kept);
    const struct kept_context *context;

    LIST_FOREACH (context, &cache->kept, next)
        largest = context->changes_size >= largest->changes_size ? context : largest;
    context_cache_drop(cache, largest->session);
}

void context_cache_put(struct context_cache *cache, struct kept_context *context)
{
    if (!context || context->version == 0) {
        context_cache_discard(cache, context);
        return;
    }
    context_cache_drop(cache, context->session);
    /* The newcomer stays, so that a large session in use outlasts large ones that are idle. */
    while (cache->size > 0 && cache->size + context->changes_size > CONTEXT_CACHE_SIZE)
        drop_largest(cache);
    table_put(&cache->by_session, TABLE_KEY(context->session), context);
    LIST_INSERT_HEAD(&cache->kept, context, next);
    cache->size += context->changes_size;
}

void context_cache_clear(struct context_cache *cache)
{
    for (struct kept_context *context; (context = table_any(&cache->by_session));)
        context_cache_drop(cache, context->session);
    for (struct kept_context *context = LIST_FIRST(&cache->dropped), *following; context;
         context = following) {
        following = LIST_NEXT(context, next);
        on_freed(context);
    }
}
