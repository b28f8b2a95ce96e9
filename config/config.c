#include "config/config.h"

#include <libgen.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/endpoint.h"
#include "common/process.h"
#include "common/table.h"
#include "common/text.h"
#include "config/curve_key.h"
#include "config/http_settings.h"
#include "config/read.h"
#include "config/state_folder.h"

#define WORKSPACE_PACK "workspace"

/* Where `limits` and `network` are silent. */
enum {
    WORKSPACE_MEMORY_MIB = 2048,
    WORKSPACE_DISK_MIB = 1024,
    WORKSPACE_PROCESSES = 256,
    WORKSPACE_CONNECTIONS = 4096,
    WORKSPACE_UPLOAD_MIB = 64,
    WORKSPACE_DOWNLOAD_MIB = 2048,
};

static const char *const socket_kind_names[SOCKET_KIND_COUNT] = {"jobs", "push", "results"};

struct config_loader {
    struct settings *settings;
    const struct yaml_item *tree;
    const struct pipeline_options *options;
    const char *file_folder;    /* where the file's paths start */
    const char *current_folder; /* where the flags' paths start */
    struct table endpoints;     /* those seen so far, to their tenants */
    struct error *err;
};

static const struct yaml_item *entry_at(const struct yaml_item *list, size_t index)
{
    return list && index < list->count ? list->items[index] : list;
}

/* Takes over `text`. */
static const char *keep(struct config_loader *loader, char *text)
{
    AUTO_FREE char *taken = text;

    return text_copy_repaired(&loader->settings->memory, taken);
}

/* As map_find, but fails with the nearest name. `noun` says what the items are. */
static const void *find_named(const void *items, size_t count, size_t size, const char *name,
                              const char *noun, struct error *err)
{
    AUTO_FREE const char **names = xcalloc(count + 1, sizeof(*names));

    for (size_t i = 0; i < count; i++)
        names[i] = *(const char *const *)((const char *)items + i * size);
    if (count == 0)
        error_format(err, 0, "there is no %s", noun);
    return count > 0 && config_check_choice(name, names, noun, err) == 0 ? map_find(items, count, size, name)
                                                                         : NULL;
}

const struct profile *config_find_profile(const struct settings *settings, const char *name,
                                          struct error *err)
{
    return find_named(settings->profiles.items, settings->profiles.count, sizeof(struct profile), name,
                      "profile", err);
}

const struct tenant_settings *config_pick_tenant(const struct settings *settings, const char *wanted,
                                                 struct error *err)
{
    if (!wanted && settings->tenants.count > 0 && !MAP_FIND(settings->tenants, "local"))
        return settings->tenants.items;
    return find_named(settings->tenants.items, settings->tenants.count, sizeof(struct tenant_settings),
                      wanted ? wanted : "local", "tenant", err);
}

char *config_find_python(const char *name, const char *folder, struct error *err)
{
    static const char *const suffixes[] = {"", "/bin/python3", "/bin/python"};
    char *command = strchr(name, '/') ? NULL : process_find_command(name);

    if (command)
        return command;

    AUTO_FREE char *path = config_path(folder, name);
    for (size_t end = strlen(path); end > 1 && path[end - 1] == '/'; end--)
        path[end - 1] = '\0';
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        AUTO_FREE char *candidate = xasprintf("%s%s", path, suffixes[i]);

        if (process_can_execute(candidate))
            return xstrdup(candidate);
    }
    error_format(err, 0, "there is no Python interpreter or virtual environment at %s", path);
    return NULL;
}

static int resolve_runtime(struct config_loader *loader, struct profile *profile,
                           const struct yaml_item *item)
{
    const struct pipeline_options *options = loader->options;
    const char *image = options->image ? options->image : profile->image;
    const char *python = options->python ? options->python : profile->python;
    bool container = profile->backend == BACKEND_DOCKER;

    /* A container's image is a name; any other is a file. */
    if (image) {
        const char *folder = options->image ? loader->current_folder : loader->file_folder;

        profile->image = keep(loader, container ? xstrdup(image) : config_path(folder, image));
    }
    if (profile->backend == BACKEND_FIRECRACKER && profile->emulate) {
        error_format(loader->err, 0,
                     "the firecracker back end needs KVM and cannot be emulated (microvm can)");
        return config_locate(item, loader->err);
    }
    /* With an image, the interpreter is the one inside it; with no slots, the workers'. */
    if (container || backend_is_vm(profile->backend) || loader->settings->slots == 0) {
        profile->python = keep(loader, xstrdup(python));
        return 0;
    }
    if (image || profile->emulate) {
        error_format(loader->err, 0, "the %s back end takes no image and cannot be emulated",
                     backend_names[profile->backend]);
        return config_locate(item, loader->err);
    }
    if (profile->root) {
        profile->python = keep(loader, xstrdup(python));
        return 0;
    }
    char *found = config_find_python(python, options->python ? loader->current_folder : loader->file_folder,
                                     loader->err);
    if (!found)
        return config_locate(options->python ? NULL : yaml_item_get(item, "python"), loader->err);
    profile->python = keep(loader, found);
    return 0;
}

static void widen_limits_for_workspace(struct limits *limits, const struct yaml_item *top_level)
{
    if (!yaml_item_get(top_level, "memory_mib"))
        limits->memory_mib = WORKSPACE_MEMORY_MIB;
    if (!yaml_item_get(top_level, "disk_mib"))
        limits->disk_mib = WORKSPACE_DISK_MIB;
    if (!yaml_item_get(top_level, "processes"))
        limits->processes = WORKSPACE_PROCESSES;
}

static void widen_network_for_workspace(struct network_settings *network, const struct yaml_item *item)
{
    if (!yaml_item_get(item, "connections"))
        network->connections = WORKSPACE_CONNECTIONS;
    if (!yaml_item_get(item, "upload_mib"))
        network->upload_mib = WORKSPACE_UPLOAD_MIB;
    if (!yaml_item_get(item, "download_mib"))
        network->download_mib = WORKSPACE_DOWNLOAD_MIB;
}

static int resolve_profile(struct config_loader *loader, struct profile *profile)
{
    const struct yaml_item *item = yaml_item_get(yaml_item_get(loader->tree, "profiles"), profile->name);
    const struct config_reader reader = {.err = loader->err};
    const char *backend = loader->options->backend;

    if (profile->root && !profile->workspace)
        return yaml_item_error(yaml_item_get(item, "root"), loader->err,
                               "only a workspace takes a \"root\" (add `workspace: true`)");
    /* Its own limits are read again, over the top level's, which may come later in the file. */
    profile->limits = loader->settings->limits;
    if (profile->workspace)
        widen_limits_for_workspace(&profile->limits, yaml_item_get(loader->tree, "limits"));
    if (profile->workspace && profile->network)
        widen_network_for_workspace(profile->network, yaml_item_get(item, "network"));
    if (config_read(&reader, yaml_item_get(item, "limits"), limits_fields, &profile->limits) < 0 ||
        (backend && config_check_choice(backend, backend_names, "back end", loader->err) < 0))
        return -1;
    if (backend)
        profile->backend = names_find(backend_names, bytes_of(backend));
    /* An image's is looked up on the workspace's PATH. */
    if (profile->root && !yaml_item_get(item, "python"))
        profile->python = "python3";
    profile->emulate |= loader->options->emulate;
    return resolve_runtime(loader, profile, item);
}

static int resolve_tenant_profiles(struct config_loader *loader, struct texts *names,
                                   const struct yaml_item *item)
{
    struct settings *settings = loader->settings;

    /* All of them. The first is the tenant's default. */
    if (!item) {
        if (MAP_FIND(settings->profiles, "default"))
            *ARENA_APPEND(&settings->memory, names) = "default";
        FOR_EACH (profile, settings->profiles)
            if (strcmp(profile->name, "default") != 0)
                *ARENA_APPEND(&settings->memory, names) = profile->name;
    }
    if (names->count == 0)
        return yaml_item_error(item, loader->err, "a tenant needs at least one profile");
    for (size_t i = 0; i < names->count; i++)
        if (!config_find_profile(settings, names->items[i], loader->err))
            return config_locate(entry_at(item, i), loader->err);
    return 0;
}

static int claim_endpoint(struct config_loader *loader, struct tenant_settings *tenant, const char *endpoint)
{
    const struct tenant_settings *owner = table_get(&loader->endpoints, bytes_of(endpoint));

    if (owner)
        return error_set(loader->err, "%s is already used, by the tenant \"%s\"", endpoint, owner->name);
    table_put(&loader->endpoints, bytes_of(endpoint), tenant);
    return 0;
}

static int resolve_sockets(struct config_loader *loader, struct tenant_settings *tenant,
                           enum socket_kind kind, const struct yaml_item *item)
{
    struct texts *endpoints = &tenant->endpoints[kind];

    if (!item) {
        const char *folder = strcmp(tenant->name, "local") == 0 ? "." : tenant->name;
        AUTO_FREE char *file = xasprintf(IPC_SCHEME "%s/%s.sock", folder, socket_kind_names[kind]);

        *ARENA_APPEND(&loader->settings->memory, endpoints) =
            keep(loader, endpoint_normalise(file, loader->settings->state, loader->err));
    }
    /* The default ones are measured when a service is to bind them; `run` does not need them. */
    for (size_t i = 0; i < endpoints->count; i++)
        if (claim_endpoint(loader, tenant, endpoints->items[i]) < 0 ||
            (item && endpoint_check(endpoints->items[i], tenant->client_keys.count > 0, loader->err) < 0))
            return config_locate(entry_at(item, i), loader->err);
    return 0;
}

static int resolve_http(struct config_loader *loader, struct tenant_settings *tenant,
                        const struct yaml_item *item)
{
    if (loader->options->http && strcmp(tenant->name, "local") == 0) {
        tenant->http = (struct texts){0};
        *ARENA_APPEND(&loader->settings->memory, &tenant->http) = loader->options->http;
        item = NULL;
    }
    for (size_t i = 0; i < tenant->http.count; i++) {
        AUTO_FREE char *endpoint = http_settings_check(tenant, tenant->http.items[i], loader->err);

        if (!endpoint || claim_endpoint(loader, tenant, endpoint) < 0)
            return item ? config_locate(entry_at(item, i), loader->err) : error_prefix(loader->err, "--http");
        tenant->http.items[i] = keep(loader, xstrdup(endpoint + strlen(TCP_SCHEME)));
    }
    return 0;
}

static bool has_workspace(const struct settings *settings, const struct tenant_settings *tenant)
{
    FOR_EACH (name, tenant->profiles)
        if (MAP_FIND(settings->profiles, *name)->workspace)
            return true;
    return false;
}

static int resolve_tenant(struct config_loader *loader, struct tenant_settings *tenant)
{
    const struct yaml_item *item = yaml_item_get(yaml_item_get(loader->tree, "tenants"), tenant->name);
    bool has_named_rules = loader->options->rules || tenant->rules || yaml_item_get(loader->tree, "rules");

    if (strcmp(tenant->name, STATE_INSTANCES) == 0)
        return yaml_item_error(item->key, loader->err, "the name \"%s\" is taken in the state folder",
                               tenant->name);
    if (loader->options->rules || !tenant->rules)
        tenant->rules = loader->settings->rules;
    for (enum socket_kind kind = 0; kind < SOCKET_KIND_COUNT; kind++)
        if (resolve_sockets(loader, tenant, kind, yaml_item_get(item, socket_kind_names[kind])) < 0)
            return -1;
    if (resolve_http(loader, tenant, yaml_item_get(item, "http")) < 0 ||
        resolve_tenant_profiles(loader, &tenant->profiles, yaml_item_get(item, "profiles")) < 0)
        return -1;
    if (!has_named_rules && has_workspace(loader->settings, tenant))
        tenant->workspace_rules = WORKSPACE_PACK;
    return 0;
}

static int resolve_workers(struct config_loader *loader)
{
    const struct yaml_item *item = yaml_item_get(loader->tree, "workers");
    const struct worker_settings *workers = &loader->settings->workers;

    for (size_t i = 0; i < workers->listen.count; i++)
        if (endpoint_path(workers->listen.items[i]))
            return yaml_item_error(entry_at(yaml_item_get(item, "listen"), i), loader->err,
                                   "workers join over " TCP_SCHEME);
    /* A worker sees every tenant's jobs, so no tenant may hold its key. */
    for (size_t i = 0; i < workers->keys.count; i++)
        FOR_EACH (tenant, loader->settings->tenants)
            if (texts_contain(tenant->client_keys, workers->keys.items[i]))
                return yaml_item_error(entry_at(yaml_item_get(item, "keys"), i), loader->err,
                                       "this is a client key of the tenant \"%s\"; make workers their own",
                                       tenant->name);
    if (loader->settings->slots > 0 || workers->listen.count > 0)
        return 0;
    error_format(loader->err, 0, "with 0 slots and no workers.listen, no job could run");
    return config_locate(loader->options->slots ? NULL : yaml_item_get(loader->tree, "slots"), loader->err);
}

enum {
    RUNNING_PER_SLOT = 32
};

static int resolve_slots(struct config_loader *loader)
{
    const struct field *field = fields_find(config_fields, "slots");
    const char *flag = loader->options->slots;
    int64_t *slots = &loader->settings->slots;
    cpu_set_t cores;
    char *end;

    if (flag) {
        *slots = strtol(flag, &end, DECIMAL);
        if (!*flag || *end || *slots < (int64_t)field->min || *slots > (int64_t)field->max)
            return error_set(loader->err, "--slots must be a whole number from %g to %g", field->min,
                             field->max);
    } else if (!yaml_item_get(loader->tree, "slots")) {
        *slots = sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
    }
    if (loader->settings->max_running == 0)
        loader->settings->max_running = RUNNING_PER_SLOT * *slots;
    return 0;
}

static int resolve_top_level(struct config_loader *loader)
{
    const struct pipeline_options *options = loader->options;
    struct settings *settings = loader->settings;

    settings->state = arena_take(&settings->memory, state_path(options->state, loader->err));
    if (!settings->state)
        return -1;
    if (text_valid_length(bytes_of(settings->state)) != strlen(settings->state))
        return error_set(loader->err, "the state folder's path is not UTF-8 (choose another with --state)");
    settings->gate = !options->no_gate;
    if (options->rules)
        settings->rules = keep(loader, config_rules_path(loader->current_folder, options->rules));
    if (options->workspace) {
        struct profile *named = MAP_FIND(settings->profiles, "default");

        (named ? named : settings->profiles.items)->workspace = true;
    }
    if (options->http && !MAP_FIND(settings->tenants, "local"))
        return error_set(
            loader->err,
            "--http is for the tenant \"local\", and the config has none: give one of its tenants an `http`");
    if (settings->upstream_proxy && !settings->upstream_proxy->url)
        return yaml_item_error(yaml_item_get(loader->tree, "upstream_proxy"), loader->err,
                               "\"upstream_proxy\" needs a \"url\", such as http://proxy.example.org:3128");
    if (!*settings->server_key)
        settings->server_key = keep(loader, config_path(settings->state, "server.key"));
    return resolve_slots(loader);
}

static int check_flags(const struct pipeline_options *options, struct error *err)
{
    const char *const values[] = {options->state,  options->config, options->rules,
                                  options->python, options->image,  options->backend};

    /* Usually an unset shell variable, which must not pass for "use the default". */
    for (size_t i = 0; i < COUNT_OF(values); i++)
        if (values[i] && !*values[i])
            return error_set(err, "an option has an empty value");
    return 0;
}

static int resolve(struct config_loader *loader)
{
    struct settings *settings = loader->settings;
    const struct config_reader reader = {loader->file_folder, &settings->memory, loader->err};

    if (config_read_new(&reader, loader->tree, config_fields, settings) < 0 ||
        check_flags(loader->options, loader->err) < 0 || resolve_top_level(loader) < 0)
        return -1;
    FOR_EACH (profile, settings->profiles)
        if (resolve_profile(loader, profile) < 0)
            return -1;
    FOR_EACH (tenant, settings->tenants)
        if (resolve_tenant(loader, tenant) < 0)
            return -1;
    return resolve_workers(loader);
}

struct settings *config_resolve(const struct yaml_item *tree, const char *folder,
                                const struct pipeline_options *options, struct error *err)
{
    AUTO_JSON json_t *no_rules = json_pack("{s{} s{}}", "rule_sets", "rule_digests");
    AUTO_FREE char *current = getcwd(NULL, 0);
    struct config_loader loader = {settings_read(no_rules, err), tree,      options, folder,
                                   current ? current : "/",      .err = err};

    if (resolve(&loader) < 0)
        settings_release(&loader.settings);
    table_clear(&loader.endpoints);
    return loader.settings;
}

struct settings *config_load(const struct pipeline_options *options, struct error *err)
{
    if (!options->config || !*options->config)
        return config_resolve(NULL, "/", options, err);

    AUTO_YAML struct yaml_item *tree = yaml_tree_load(options->config, err);
    if (!tree)
        return NULL;
    AUTO_FREE char *copy = xstrdup(options->config);
    AUTO_FREE char *folder = realpath(dirname(copy), NULL);
    if (!folder) {
        error_format_system(err, "find the folder of %s", options->config);
        return NULL;
    }
    return config_resolve(tree, folder, options, err);
}

int config_load_uplink(struct uplink_settings *uplink, const char *key, const char *server_key,
                       struct arena *memory, struct error *err)
{
    char host[HOST_NAME_MAX + 1] = "";
    struct key_pair own;
    struct key_pair server;

    if (key_file_read(key, &own, err) < 0 || key_read_public(server_key, &server, err) < 0)
        return -1;
    gethostname(host, sizeof(host) - 1);
    uplink->name = text_copy_repaired(memory, uplink->name ? uplink->name : host);
    uplink->public = text_copy_repaired(memory, own.public);
    uplink->secret = text_copy_repaired(memory, own.secret);
    uplink->server = text_copy_repaired(memory, server.public);
    return 0;
}
