#include "service/description.h"

#include <string.h>
#include <unistd.h>

#include "config/schema.h"
#include "service/instance.h"

#define PUBLISHED_ROWS                                                                                      \
    FIELD(description, version), FIELD(settings, gate), FIELD(settings, slots),                             \
        FIELD_MAP(settings, tenants, tenant_fields), FIELD_MAP(settings, profiles, profile_fields),         \
        FIELD(settings, rule_digests), FIELD(settings, metrics, .absent = AS_NULL), FIELD(settings, state), \
        FIELD(description, pid),                                                                            \
    {                                                                                                       \
        "server_public_key", KIND_TEXT, offsetof(struct settings, curve.public), .absent = LEFT_OUT         \
    }

const struct field published_fields[] = {PUBLISHED_ROWS, {0}};

static const struct field role_fields[] = {
    FIELD(role_status, pid), FIELD(role_status, ready), FIELD(role_status, restarts), {0}};

static const struct field description_fields[] = {
    PUBLISHED_ROWS,
    FIELD(description, phase),
    FIELD(description, started),
    FIELD(description, reloads),
    FIELD(description, failed_reloads),
    FIELD_MAP(description, roles, role_fields),
    {0},
};

MESSAGE_TYPE(monitor_update, "report", FIELD_POINTER(monitor_update, service, description_fields));

const struct field monitor_answer_fields[] = {
    FIELD_POINTER(monitor_answer, service, description_fields, .absent = AS_NULL),
    FIELD_POINTER(monitor_answer, stats, stats_fields, .absent = AS_NULL),
    {0},
};

struct description description_of(const struct settings *settings)
{
    struct description description = {*settings, LOCKGATE_VERSION, .pid = getpid()};

    description.settings.curve =
        (struct curve_keys){*settings->curve.public ? settings->curve.public : NULL, NULL};
    return description;
}

bool description_is_ready(const struct description *service)
{
    if (!service)
        return false;
    FOR_EACH (role, service->roles)
        if (!role->ready)
            return false;
    return strcmp(service->phase, "ready") == 0;
}

struct settings *description_find(const char *state)
{
    struct description read = {
        .settings = {.curve.public = "", .source = service_read_published(state), .references = 1}};
    struct settings *settings = xmalloc(sizeof(*settings));
    struct error ignored;
    int result = fields_read(published_fields, read.settings.source, &read, &read.settings.memory, &ignored);

    *settings = read.settings;
    if (result < 0)
        settings_release(&settings);
    return settings;
}
