/* The gates for each list of rule sets, made when a job first asks for that list. Only for the loop's thread.
 */
#pragma once

#include "analyzer/gate.h"
#include "config/settings.h"

/* Start one as {0}. */
struct gate_cache {
    struct settings *settings;
    struct LIST_OF(struct cached_gate) gates;
    struct arena memory;
};

/* Replaces what the cache holds. On failure it changes nothing. */
int gate_cache_load(struct gate_cache *cache, json_t *settings, struct error *err);
void gate_cache_release(struct gate_cache *cache);

/* The loop's own gate with all the rules of the named sets, under their digests joined by +. */
struct gate *gate_cache_get(struct gate_cache *cache, struct texts names, struct error *err);
/* Another with the same rules, which a thread has finished with and the caller takes over; or NULL. */
struct gate *gate_cache_take_spare(struct gate_cache *cache, const struct gate *like);
/* Takes over `gate`, which may be NULL, or from before a reload. */
void gate_cache_put_spare(struct gate_cache *cache, struct gate *gate);
