#include "config/settings.h"

#include <stdlib.h>

#include "config/tables.h"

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
        free(*settings);
    }
    *settings = NULL;
}

const char *settings_rules_digest(const struct settings *settings, const char *rules)
{
    return rules ? json_string_value(json_object_get(settings->rule_digests, rules)) : NULL;
}
