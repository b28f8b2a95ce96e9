#include "service/settings.h"

#include <string.h>
#include <unistd.h>

#include "analyzer/rules/rule_set.h"
#include "config/config.h"
#include "config/keys.h"
#include "config/schema.h"

json_t *settings_load_json(const struct pipeline_options *options, struct error *err)
{
    AUTO_SETTINGS struct settings *settings = config_load(options, err);

    return settings ? settings_write(settings, (const char *[]){"state", "gate", NULL},
                                     fields_write(config_fields, settings, json_object()))
                    : NULL;
}

static int prepare_curve(json_t *config, struct error *err)
{
    const char *path = json_get_string(config, "server_key");
    struct key_pair keys;
    bool needed = json_array_size(json_object_get(json_object_get(config, "workers"), "listen")) > 0;
    const char *name;
    json_t *tenant;

    json_object_foreach (json_object_get(config, "tenants"), name, tenant)
        needed |= json_array_size(json_object_get(tenant, "client_keys")) > 0;
    json_object_set_new(config, "curve", json_null());
    if (!needed)
        return 0;
    if ((access(path, F_OK) == 0 ? key_file_read : key_file_create)(path, &keys, err) < 0)
        return error_prefix(err, "server_key");
    json_object_set_new(config, "curve", json_pack("{ss ss}", "public", keys.public, "secret", keys.secret));
    return 0;
}

static int narrow_to_tenant(json_t *config, struct folder *folder, const char *name, struct error *err)
{
    json_t *tenant = json_object_get(json_object_get(config, "tenants"), name);
    AUTO_FREE char *endpoint = folder_private_endpoint(folder, err);

    if (!endpoint)
        return -1;
    json_object_update_new(tenant, json_pack("{s[s] s[] s[] s[] sn}", "jobs", endpoint, "push", "results",
                                             "client_keys", "socket_group"));
    /* Its one client has gone when it stops, so there is nobody to finish jobs for. */
    json_object_update_new(config, json_pack("{s{sO} sn sn si}", "tenants", name, tenant, "metrics",
                                             "workers", "drain_timeout", 0));
    return 0;
}

int settings_prepare(json_t *config, struct folder *folder, const struct supervisor_options *options,
                     struct error *err)
{
    bool is_service = options->kind == PIPELINE_SERVICE;

    json_object_update_new(config, json_pack("{ss ss ss sb ss}", "instance", folder->instance, "scratch",
                                             folder->scratch, "status_folder",
                                             is_service ? folder->state : folder->scratch, "private",
                                             options->kind == PIPELINE_PRIVATE, "version", LOCKGATE_VERSION));
    if (!is_service && json_get_integer(config, "slots") == 0)
        return error_set(err, "the config has 0 slots, so no job can run on this host");
    /* A worker may be given the service's own file. It opens none of the sockets, rules or keys in it. */
    if (options->kind == PIPELINE_WORKER)
        json_object_update_new(config,
                               json_pack("{sO s{} sn}", "uplink", options->uplink, "tenants", "workers"));
    if (options->kind == PIPELINE_PRIVATE) {
        AUTO_SETTINGS struct settings *settings = config_load(&options->pipeline, err);
        const struct tenant_settings *tenant =
            settings ? config_pick_tenant(settings, options->tenant, err) : NULL;

        if (!tenant || narrow_to_tenant(config, folder, tenant->name, err) < 0)
            return -1;
    }
    return prepare_curve(config, err);
}

static int load_named_sets(json_t *owners, json_t *sets, json_t *digests, struct error *err)
{
    const char *name;
    json_t *owner;

    json_object_foreach (owners, name, owner) {
        const char *rules = json_get_string(owner, "rules");

        if (!*rules || json_object_get(sets, rules))
            continue;
        json_t *set = rule_set_load(rules, err);
        if (!set)
            return -1;
        json_object_set(digests, rules, json_object_get(set, "digest"));
        json_object_set_new(sets, rules, set);
    }
    return 0;
}

int settings_load_rules(json_t *config, const json_t *previous, struct error *err)
{
    json_t *sets = json_object();
    json_t *digests = json_object();
    const char *name;
    json_t *digest;

    json_object_set_new(config, "rule_sets", sets);
    json_object_set_new(config, "rule_digests", digests);
    if (!json_get_bool(config, "gate") || json_object_get(config, "uplink"))
        return 0;
    if (load_named_sets(json_object_get(config, "tenants"), sets, digests, err) < 0 ||
        load_named_sets(json_object_get(config, "profiles"), sets, digests, err) < 0)
        return -1;
    json_object_foreach (json_object_get(previous, "rule_digests"), name, digest)
        if (!json_object_get(sets, name))
            json_object_set(sets, name, json_object_get(json_object_get(previous, "rule_sets"), name));
    return 0;
}

static json_t *list_keys(json_t *object)
{
    json_t *keys = json_array();
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value)
        json_array_append_new(keys, json_string(key));
    return keys;
}

json_t *settings_select(const json_t *settings, const char *const *keys)
{
    json_t *share = json_object();

    for (; *keys; keys++) {
        if (strcmp(*keys, "tenant_names") == 0)
            json_object_set_new(share, "tenant_names", list_keys(json_object_get(settings, "tenants")));
        else
            json_object_set(share, *keys, json_object_get(settings, *keys));
    }
    return share;
}

json_t *settings_describe(const json_t *settings)
{
    static const char *const keys[] = {"version",      "gate",    "slots", "tenants", "profiles",
                                       "rule_digests", "metrics", "state", NULL};
    json_t *description = settings_select(settings, keys);

    json_object_set_new(description, "pid", json_integer(getpid()));
    json_object_set(description, "server_public_key",
                    json_object_get(json_object_get(settings, "curve"), "public"));
    return description;
}
