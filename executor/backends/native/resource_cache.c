#include "executor/backends/native/resource_cache.h"

#include <string.h>

enum {
    EXPIRY_US = 50 * US_PER_MS
};

void sandbox_resources_remove(struct sandbox_resources *resources)
{
    sandbox_handle_discard(&resources->handle);
    fd_close(&resources->network_fd);
}

static void remove_all(void *context)
{
    struct resource_cache *cache = context;

    while (cache->count > 0)
        sandbox_resources_remove(&cache->unused[--cache->count]);
}

void resource_cache_init(struct resource_cache *cache, struct event_base *loop)
{
    *cache = (struct resource_cache){.expiry = timer_new(loop, remove_all, cache)};
}

void resource_cache_release(struct resource_cache *cache)
{
    remove_all(cache);
    timer_free(cache->expiry);
}

void resource_cache_take(struct resource_cache *cache, struct sandbox_resources *resources)
{
    if (cache->count == 0)
        return;
    *resources = cache->unused[0];
    memmove(cache->unused, cache->unused + 1, --cache->count * sizeof(*resources));
}

void resource_cache_return(struct resource_cache *cache, struct sandbox_resources *resources)
{
    if (cache->count == RESOURCE_CACHE_SIZE) {
        sandbox_resources_remove(resources);
        return;
    }
    cache->unused[cache->count++] = *resources;
    *resources = (struct sandbox_resources){sandbox_handle_empty(resources->handle.launcher), -1};
    timer_start(cache->expiry, EXPIRY_US);
}
