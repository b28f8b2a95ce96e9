#include "broker/http/openapi.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/paths.h"

#define FILE_NAME "schemas/openapi.json"
#define SCHEMAS "#/components/schemas/"

struct openapi {
    json_t *general;
    json_t *texts; /* by tenant */
};

struct openapi *openapi_load(struct error *err)
{
    AUTO_FREE char *text = paths_read_data(FILE_NAME, err);

    if (!text)
        return NULL;

    json_t *general = json_parse(bytes_of(text), err);
    if (!general) {
        error_prefix(err, FILE_NAME);
        return NULL;
    }

    struct openapi *openapi = xmalloc(sizeof(*openapi));
    *openapi = (struct openapi){general, json_object()};
    return openapi;
}

void openapi_delete(struct openapi *openapi)
{
    if (!openapi)
        return;
    json_decref(openapi->general);
    json_decref(openapi->texts);
    free(openapi);
}

/* Takes over `value`. If `schemas` has no such member, nothing happens. */
static void set_keyword(json_t *schemas, const char *name, const char *keyword, json_t *value)
{
    json_object_set_new(json_object_get(schemas, name), keyword, value);
}

static void set_limits(json_t *fields, const struct limits *limits)
{
    set_keyword(fields, "timeout", "maximum", json_real(limits->max_timeout));
    set_keyword(fields, "memory_mib", "maximum", json_integer(limits->memory_mib));
    set_keyword(fields, "code", "maxLength", json_integer(limits->code_kib * (int64_t)KIB));
    set_keyword(fields, "stdin", "maxLength", json_integer(limits->files_mib * (int64_t)MIB));
}

/* A new schema, for those requests of `general` that `profile` allows. It mirrors core/policy.c. */
static json_t *narrow_to_profile(const json_t *general, const struct profile *profile, bool is_default)
{
    json_t *schema = json_deep_copy(general);
    json_t *fields = json_object_get(schema, "properties");

    set_limits(fields, &profile->limits);
    set_keyword(fields, "profile", "enum", json_pack(is_default ? "[sn]" : "[s]", profile->name));
    if (!is_default)
        json_array_append_new(json_object_get(schema, "required"), json_string("profile"));
    if (!profile->network)
        set_keyword(fields, "network", "enum", json_pack("[bn]", false));
    if (!profile->packages)
        set_keyword(fields, "packages", "maxItems", json_integer(0));
    if (profile->workspace) {
        set_keyword(fields, "env", "$ref", json_string(SCHEMAS "WorkspaceEnv"));
        return schema;
    }
    set_keyword(fields, "language", "enum", json_pack("[sn]", "python"));
    set_keyword(fields, "run_as", "enum", json_pack("[ssn]", "block", "script"));
    set_keyword(fields, "cwd", "enum", json_pack("[n]"));
    set_keyword(fields, "files", "$ref", json_string(SCHEMAS "FilesOutsideWorkspace"));
    return schema;
}

/* Turns the schema of a request that chooses its profile into one choice for each. */
static void narrow_to_profiles(json_t *schemas, const char *name, const struct settings *settings,
                               const struct tenant_settings *tenant)
{
    AUTO_JSON json_t *choices = json_array();
    bool has_default = texts_contain(tenant->profiles, "default");

    FOR_EACH (offered, tenant->profiles) {
        const struct profile *profile = MAP_FIND(settings->profiles, *offered);
        bool is_default = has_default ? strcmp(*offered, "default") == 0 : offered == tenant->profiles.items;

        if (profile)
            json_array_append_new(choices,
                                  narrow_to_profile(json_object_get(schemas, name), profile, is_default));
    }
    if (json_array_size(choices) == 1)
        json_object_set(schemas, name, json_array_get(choices, 0));
    else if (json_array_size(choices) > 1)
        json_object_set_new(schemas, name, json_pack("{sO}", "anyOf", choices));
}

/* A session may be of any of the tenant's profiles. */
static struct limits largest_limits(const struct settings *settings, const struct tenant_settings *tenant)
{
    struct limits largest = {0};

    FOR_EACH (profile, settings->profiles) {
        if (!texts_contain(tenant->profiles, profile->name))
            continue;
        largest.max_timeout = MAX(largest.max_timeout, profile->limits.max_timeout);
        largest.memory_mib = MAX(largest.memory_mib, profile->limits.memory_mib);
        largest.code_kib = MAX(largest.code_kib, profile->limits.code_kib);
        largest.files_mib = MAX(largest.files_mib, profile->limits.files_mib);
    }
    return largest;
}

static json_t *describe(const json_t *general, const struct settings *settings,
                        const struct tenant_settings *tenant)
{
    AUTO_JSON json_t *document = json_deep_copy(general);
    AUTO_BUFFER struct buffer text = {0};
    json_t *components = json_object_get(document, "components");
    json_t *schemas = json_object_get(components, "schemas");
    const struct limits largest = largest_limits(settings, tenant);

    set_keyword(document, "info", "version", json_string(LOCKGATE_VERSION));
    if (tenant->http_tokens.count == 0) {
        json_object_del(document, "security");
        json_object_del(components, "securitySchemes");
    }
    set_limits(schemas, &largest);
    set_keyword(schemas, "idle_timeout", "maximum", json_real(settings->sessions.max_idle_timeout));
    set_keyword(schemas, "lifetime", "maximum", json_real(settings->sessions.max_lifetime));
    narrow_to_profiles(schemas, "Block", settings, tenant);
    narrow_to_profiles(schemas, "NewSession", settings, tenant);
    json_append(&text, document);
    buffer_append_string(&text, "\n");
    return json_text(buffer_bytes(&text));
}

void openapi_configure(struct openapi *openapi, const struct settings *settings)
{
    json_object_clear(openapi->texts);
    FOR_EACH (tenant, settings->tenants)
        if (tenant->http.count > 0)
            json_object_set_new(openapi->texts, tenant->name, describe(openapi->general, settings, tenant));
}

void openapi_answer(const struct call *call, const struct wire_reply *reply, struct answer *out)
{
    struct bytes text = json_get_bytes(call->openapi->texts, call->tenant->name);

    (void)reply;
    *out = (struct answer){.status = MHD_HTTP_OK, .content_type = JSON_TYPE};
    buffer_append(&out->body, text.data, text.length);
}
