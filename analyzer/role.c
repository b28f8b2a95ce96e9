#include "analyzer/role.h"

#include <stdlib.h>

#include "analyzer/gate.h"
#include "analyzer/rules/rule_index.h"
#include "common/confinement/confine.h"
#include "common/log.h"
#include "config/settings.h"
#include "protocol/analyzer_messages.h"
#include "protocol/users.h"

/* A gate for each list of rule sets, made when a job first asks for that list. */
struct gate_cache {
    struct settings *settings;
    struct LIST_OF(struct gate *) gates;
    struct arena memory;
};

struct analyzer {
    struct role *role;
    struct link *scheduler;
    struct gate *gate_off;
    struct gate_cache cache;
};

static void cache_release(struct gate_cache *cache)
{
    FOR_EACH (gate, cache->gates)
        gate_release(gate);
    arena_release(&cache->memory);
    settings_release(&cache->settings);
}

/* The gate has all the rules of the named sets, under their digests joined by +. */
static struct gate *cache_get(struct gate_cache *cache, struct texts names, struct error *err)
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
    FOR_EACH (gate, cache->gates)
        if (string_is(gate_rules(*gate)->digest, digest.data))
            return *gate;

    json_t *rules = json_array();
    FOR_EACH (name, names)
        json_array_extend(rules, json_object_get(json_object_get(sets, *name), "rules"));
    AUTO_JSON json_t *joined = json_pack("{ss so}", "digest", digest.data, "rules", rules);
    struct gate *gate = gate_new(joined, err);
    if (gate)
        *ARENA_APPEND(&cache->memory, &cache->gates) = gate; /* NOLINT(bugprone-sizeof-expression) */
    return gate;
}

static int reload(void *context, json_t *settings, struct error *err)
{
    struct analyzer *analyzer = context;
    struct gate_cache cache = {.settings = settings_read(settings, err)};

    if (!cache.settings)
        return -1;
    JSON_FOR_EACH_MEMBER (name, set, cache.settings->rule_sets) {
        if (!cache_get(&cache, (struct texts){&name, 1}, err)) {
            cache_release(&cache);
            return -1;
        }
    }
    cache_release(&analyzer->cache);
    analyzer->cache = cache;
    return 0;
}

static struct verdict refusal(const char *why)
{
    struct verdict verdict = {.error.name = bytes_of("GateFailure")};

    verdict.error.value = arena_copy(&verdict.memory, bytes_of(why));
    return verdict;
}

static struct verdict analyze(struct analyzer *analyzer, const struct analyze_message *asked,
                              const struct message *message)
{
    struct bytes changes = message->parts[ANALYZE_PART_CHANGES];
    AUTO_JSON json_t *context = json_loadb(changes.data, changes.length, JSON_ALLOW_NUL, NULL);
    struct error err;

    if (changes.length > 0 && !context)
        return refusal("the session's context is malformed");
    struct gate *gate =
        asked->gate ? cache_get(&analyzer->cache, asked->rule_sets, &err) : analyzer->gate_off;
    struct gate_request request = {
        .code = message->parts[ANALYZE_PART_CODE],
        .file_names = asked->files,
        .files = message->parts + ANALYZE_PART_FIRST_FILE,
        .context = context,
        .in_session = asked->session,
    };
    return gate ? gate_check(gate, &request) : refusal(err.message);
}

static void on_message(void *context, struct message *received)
{
    struct analyzer *analyzer = context;
    AUTO_MESSAGE struct message *message = received;
    const struct analyze_message *asked = MESSAGE_AS(message, analyze_message);

    if (!asked || message->part_count != ANALYZE_PART_FIRST_FILE + asked->files.count)
        return;
    if (asked->old_version > 0) {
        link_send_in_lane(analyzer->scheduler, asked->tenant,
                          HEADER(verdict_message, .job = asked->job, .lacks_context = true), NULL, 0, NULL);
        return;
    }

    AUTO_VERDICT struct verdict verdict = analyze(analyzer, asked, message);
    AUTO_BUFFER struct buffer names = {0};
    AUTO_BUFFER struct buffer change = {0};
    JSON_FOR_EACH (name, verdict.names)
        buffer_printf(&names, "%s%s", names.length > 0 ? " " : "", json_string_value(name));
    if (verdict.context)
        json_append(&change, verdict.context);
    struct bytes parts[] = {buffer_bytes(&verdict.runnable), buffer_bytes(&names), buffer_bytes(&change)};
    link_send_in_lane(analyzer->scheduler, asked->tenant,
                      HEADER(verdict_message, .job = asked->job, .allowed = verdict.allowed,
                             .error = verdict.error, .findings = verdict.findings,
                             .rules_digest = verdict.rules_digest, .imports = verdict.imports,
                             .replaces_context = true),
                      parts, verdict.names ? VERDICT_PART_COUNT : 1, NULL);
}

static void on_close(void *context, const struct error *why)
{
    struct analyzer *analyzer = context;

    if (why)
        log_warning("link to the scheduler: %s", why->message);
    link_drop(&analyzer->scheduler, "scheduler", NULL);
}

static void attach(void *context, const char *peer, int fd)
{
    struct analyzer *analyzer = context;

    (void)peer;
    link_delete(analyzer->scheduler);
    /* The scheduler is trusted, and has applied the operator's size limits. */
    analyzer->scheduler = link_to_role(role_loop(analyzer->role), fd, on_message, on_close, analyzer);
}

static void stop(void *context)
{
    struct analyzer *analyzer = context;

    link_delete(analyzer->scheduler);
    gate_release(&analyzer->gate_off);
    cache_release(&analyzer->cache);
    free(analyzer);
}

static void *start(struct role *role, json_t *settings, struct error *err)
{
    struct analyzer *analyzer = xcalloc(1, sizeof(*analyzer));

    analyzer->role = role;
    analyzer->gate_off = gate_new(NULL, err);
    if (!analyzer->gate_off ||
        confine_self(&(struct confinement){.user = users_role_uid(USER_ANALYZER)}, err) < 0 ||
        reload(analyzer, settings, err) < 0) {
        stop(analyzer);
        return NULL;
    }
    role_ready(role);
    return analyzer;
}

const struct role_type analyzer_role = {
    .name = "analyzer",
    .start = start,
    .reload = reload,
    .attach = attach,
    .stop = stop,
};
