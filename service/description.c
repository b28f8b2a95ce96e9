#include "service/description.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/log.h"
#include "config/schema.h"

#define MAX_DESCRIPTION_SIZE (64 * MIB)

static const struct field role_fields[] = {
    FIELD(role_status, pid), FIELD(role_status, ready), FIELD(role_status, restarts), {0}};

static const struct field description_fields[] = {
    FIELD(description, version),
    FIELD(settings, gate),
    FIELD(settings, slots),
    FIELD_MAP(settings, tenants, tenant_fields),
    FIELD_MAP(settings, profiles, profile_fields),
    FIELD(settings, rule_digests),
    FIELD(settings, metrics, .absent = AS_NULL),
    FIELD(settings, state),
    FIELD(description, pid),
    FIELD(description, server_public_key, .absent = LEFT_OUT),
    FIELD(description, phase, .absent = LEFT_OUT),
    FIELD(description, started, .absent = LEFT_OUT),
    FIELD(description, reloads, .absent = LEFT_OUT),
    FIELD(description, failed_reloads, .absent = LEFT_OUT),
    FIELD_MAP(description, roles, role_fields, .absent = LEFT_OUT),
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
    return (struct description){*settings, LOCKGATE_VERSION, getpid(),
                                .server_public_key = *settings->curve.public ? settings->curve.public : NULL};
}

bool monitor_answer_is_ready(const struct monitor_answer *answer)
{
    const struct description *service = answer->service;

    if (!service || !answer->stats || answer->stats->refusal)
        return false;
    FOR_EACH (role, service->roles)
        if (!role->ready)
            return false;
    return strcmp(service->phase, "ready") == 0;
}

static int write_file(const struct instance *instance, struct description description, struct error *err)
{
    AUTO_FREE char *draft = xasprintf("%s/" DESCRIPTION_FILE, instance->scratch);
    AUTO_JSON json_t *json = fields_write(description_fields, &description, json_object());
    AUTO_BUFFER struct buffer text = {0};

    json_append(&text, json);
    unlink(draft);
    if (io_create_file(AT_FDCWD, draft, buffer_bytes(&text), S_IRUSR | S_IWUSR, err) < 0)
        return -1;
    return rename(draft, instance->description) < 0 ? error_system(err, "write %s", instance->description)
                                                    : 0;
}

void description_publish(const struct instance *instance, const struct settings *settings)
{
    struct error err;

    if (instance->description && write_file(instance, description_of(settings), &err) < 0) {
        instance_withdraw(instance);
        log_warning("`lockgate run` will not find this service: %s", err.message);
    }
}

struct settings *description_find(const char *state)
{
    AUTO_FREE char *path = xasprintf("%s/" DESCRIPTION_FILE, state);
    AUTO_BUFFER struct buffer text = {.cap = MAX_DESCRIPTION_SIZE};

    if (!service_is_running(state) || buffer_read_file(&text, AT_FDCWD, path, IGNORE_ERROR) < 0)
        return NULL;

    /* Its first member has its address, so settings_release frees all of it. */
    struct description *found = xmalloc(sizeof(*found));
    struct settings *settings = &found->settings;
    *found = (struct description){
        .settings = {.source = json_parse(buffer_bytes(&text), IGNORE_ERROR), .references = 1},
        .server_public_key = ""};
    if (fields_read(description_fields, settings->source, found, &settings->memory, IGNORE_ERROR) < 0)
        settings_release(&settings);
    else
        settings->curve.public = found->server_public_key;
    return settings;
}
