#include "config/settings.h"

#include <stdlib.h>
#include <string.h>

#include "config/schema.h"

struct settings *settings_read(json_t *object, struct error *err)
{
    struct settings *settings = xmalloc(sizeof(*settings));

    /* The gate is on unless the object turns it off. */
    *settings = (struct settings){.gate = true, .source = json_incref(object), .references = 1};
    if (fields_read(config_fields, object, settings, &settings->memory, err) < 0 ||
        fields_read(added_fields, object, settings, &settings->memory, err) < 0)
        settings_release(&settings);
    return settings;
}

json_t *settings_write(const struct settings *settings, const char *const *keys, json_t *object)
{
    for (; *keys; keys++) {
        const struct field *row = fields_find(config_fields, *keys);

        fields_write(FIELDS(*(row ? row : fields_find(added_fields, *keys))), settings, object);
    }
    return object;
}

struct settings *settings_hold(struct settings *settings)
{
    if (settings)
        settings->references++;
    return settings;
}

void settings_release(struct settings **settings)
{
    if (*settings && --(*settings)->references == 0) {
        arena_release(&(*settings)->memory);
        json_decref((*settings)->source);
        json_decref((*settings)->survey_source);
        free(*settings);
    }
    *settings = NULL;
}

const char *settings_rules_digest(const struct settings *settings, const char *rules)
{
    return rules ? json_string_value(json_object_get(settings->rule_digests, rules)) : NULL;
}

void settings_add_rule_set(struct settings *settings, const char *rules, json_t *set)
{
    json_object_set(settings->rule_digests, rules, json_object_get(set, "digest"));
    json_object_set_new(settings->rule_sets, rules, set);
}

void settings_keep_rule_sets(struct settings *settings, const struct settings *previous)
{
    JSON_FOR_EACH_MEMBER (rules, set, previous->rule_sets)
        if (settings_rules_digest(previous, rules) && !settings_rules_digest(settings, rules))
            json_object_set(settings->rule_sets, rules, set);
}

size_t settings_job_rules(const struct tenant_settings *tenant, const struct profile *profile,
                          const char *names[MAX_JOB_RULE_SETS])
{
    names[0] = profile->workspace && tenant->workspace_rules ? tenant->workspace_rules : tenant->rules;
    names[1] = profile->rules;
    return profile->rules && strcmp(profile->rules, names[0]) != 0 ? 2 : 1;
}

struct texts settings_rule_names(const struct settings *settings, struct arena *arena)
{
    struct texts names = {0};

    FOR_EACH (tenant, settings->tenants) {
        if (!texts_contain(names, tenant->rules))
            *ARENA_APPEND(arena, &names) = tenant->rules;
        if (tenant->workspace_rules && !texts_contain(names, tenant->workspace_rules))
            *ARENA_APPEND(arena, &names) = tenant->workspace_rules;
    }
    FOR_EACH (profile, settings->profiles)
        if (profile->rules && !texts_contain(names, profile->rules))
            *ARENA_APPEND(arena, &names) = profile->rules;
    return names;
}

bool profile_equals(const struct profile *first, const struct profile *second)
{
    if (first == second || !second)
        return first == second;

    AUTO_JSON json_t *written = fields_write(profile_fields, first, json_object());
    AUTO_JSON json_t *other = fields_write(profile_fields, second, json_object());
    return json_equal(written, other);
}
