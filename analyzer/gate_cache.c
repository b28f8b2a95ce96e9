#include "analyzer/gate_cache.h"

#include "analyzer/rules/rule_index.h"
#include "analyzer/rules/rule_set.h"

enum {
    MAX_SPARE_GATES = 4
};

struct cached_gate {
    struct gate *own;
    struct gate *spares[MAX_SPARE_GATES]; /* kept because a rule's query is slow to compile */
    size_t spare_count;
};

static struct cached_gate *find(const struct gate_cache *cache, const char *digest)
{
    FOR_EACH (cached, cache->gates)
        if (string_is(gate_rules(cached->own)->digest, digest))
            return cached;
    return NULL;
}

struct gate *gate_cache_get(struct gate_cache *cache, struct texts names, struct error *err)
{
    const json_t *sets = cache->settings->rule_sets;
    AUTO_BUFFER struct buffer digest = {0};

    FOR_EACH (name, names) {
        const json_t *set = json_object_get(sets, *name);

        if (!set) {
            error_format(err, 0, "a rule set of this job is not loaded");
            return NULL;
        }
        buffer_printf(&digest, "%s%s", name > names.items ? "+" : "", json_get_string(set, "digest"));
    }
    if (digest.length == 0) {
        error_format(err, 0, "this job has no rule set");
        return NULL;
    }
    const struct cached_gate *cached = find(cache, digest.data);
    if (cached)
        return cached->own;

    AUTO_JSON json_t *joined = json_object();
    FOR_EACH (name, names)
        rule_set_join(joined, json_object_get(sets, *name));
    struct gate *gate = gate_new(joined, err);
    if (gate)
        *ARENA_APPEND(&cache->memory, &cache->gates) = (struct cached_gate){.own = gate};
    return gate;
}

struct gate *gate_cache_take_spare(struct gate_cache *cache, const struct gate *like)
{
    struct cached_gate *cached = find(cache, gate_rules(like)->digest);

    return cached && cached->spare_count > 0 ? cached->spares[--cached->spare_count] : NULL;
}

void gate_cache_put_spare(struct gate_cache *cache, struct gate *gate)
{
    struct cached_gate *cached =
        gate && gate_rules(gate)->digest ? find(cache, gate_rules(gate)->digest) : NULL;

    if (cached && cached->spare_count < MAX_SPARE_GATES)
        cached->spares[cached->spare_count++] = gate;
    else
        gate_release(&gate);
}

int gate_cache_load(struct gate_cache *cache, json_t *settings, struct error *err)
{
    struct gate_cache fresh = {.settings = settings_read(settings, err)};

    if (!fresh.settings)
        return -1;
    JSON_FOR_EACH_MEMBER (name, set, fresh.settings->rule_sets) {
        if (!gate_cache_get(&fresh, (struct texts){&name, 1}, err)) {
            gate_cache_release(&fresh);
            return -1;
        }
    }
    gate_cache_release(cache);
    *cache = fresh;
    return 0;
}

void gate_cache_release(struct gate_cache *cache)
{
    FOR_EACH (cached, cache->gates) {
        gate_release(&cached->own);
        while (cached->spare_count > 0)
            gate_release(&cached->spares[--cached->spare_count]);
    }
    arena_release(&cache->memory);
    settings_release(&cache->settings);
}
