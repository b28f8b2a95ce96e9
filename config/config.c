#include "config/config.h"

#include <fcntl.h>
#include <libgen.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/endpoint.h"
#include "common/text.h"
#include "config/interpreter.h"
#include "config/read.h"
#include "config/state_folder.h"
#include "service/folder.h"

enum {
    DECIMAL = 10
};

const char *const config_socket_kinds[] = {"jobs", "push", "results", NULL};

struct resolver {
    json_t *config;
    const struct yaml_item *tree;
    const struct pipeline_options *options;
    const char *file_folder;    /* where the file's paths start */
    const char *current_folder; /* where the flags' paths start */
    json_t *endpoints;          /* those seen so far, to their tenants */
    struct error *err;
};

/* Puts the position of `item`, if the file has it, before the message. */
static int locate(const struct yaml_item *item, struct error *err)
{
    return item ? error_prefix(err, "%s:%zu:%zu", item->file, item->line, item->column) : -1;
}

static const struct yaml_item *entry_at(const struct yaml_item *list, size_t index)
{
    return list && index < list->count ? list->items[index] : list;
}

/* Takes over `text`. */
static void set_text(json_t *object, const char *key, char *text)
{
    json_object_set_new(object, key, json_text(bytes_of(text)));
    free(text);
}

int config_check_member(const json_t *object, const char *name, const char *noun, struct error *err)
{
    AUTO_FREE const char **names = xcalloc(json_object_size(object) + 1, sizeof(*names));
    size_t count = 0;
    const char *key;
    json_t *value;

    json_object_foreach ((json_t *)object, key, value)
        names[count++] = key;
    if (count == 0)
        return error_set(err, "there is no %s", noun);
    return config_check_choice(name, names, noun, err);
}

static int resolve_runtime(struct resolver *resolver, json_t *profile, const struct yaml_item *item)
{
    const struct pipeline_options *options = resolver->options;
    const char *backend = json_get_string(profile, "backend");
    const char *image = options->image ? options->image : json_get_string(profile, "image");
    const char *python = options->python ? options->python : json_get_string(profile, "python");
    bool container = strcmp(backend, "docker") == 0;

    /* A container's image is a name; any other is a file. */
    if (*image) {
        const char *folder = options->image ? resolver->current_folder : resolver->file_folder;

        set_text(profile, "image", container ? xstrdup(image) : config_path(folder, image));
    }
    /* With an image, the interpreter is the one inside it; with no slots, the workers'. */
    if (container || strcmp(backend, "microvm") == 0 || json_get_integer(resolver->config, "slots") == 0) {
        set_text(profile, "python", xstrdup(python));
        return 0;
    }
    if (*image || json_get_bool(profile, "emulate")) {
        error_format(resolver->err, 0, "the %s back end takes no image and cannot be emulated", backend);
        return locate(item, resolver->err);
    }
    char *found = config_find_python(
        python, options->python ? resolver->current_folder : resolver->file_folder, resolver->err);
    if (!found)
        return locate(options->python ? NULL : yaml_item_get(item, "python"), resolver->err);
    set_text(profile, "python", found);
    return 0;
}

static int resolve_profile(struct resolver *resolver, json_t *profile, const struct yaml_item *item)
{
    const struct pipeline_options *options = resolver->options;

    config_fill(json_object_get(profile, "limits"), config_limits_schema,
                json_object_get(resolver->config, "limits"));
    if (options->backend) {
        const char *const *backends = setting_find(config_profile_schema, "backend")->choices;

        if (config_check_choice(options->backend, backends, "back end", resolver->err) < 0)
            return -1;
        set_text(profile, "backend", xstrdup(options->backend));
    }
    if (options->emulate)
        json_object_set_new(profile, "emulate", json_true());
    return resolve_runtime(resolver, profile, item);
}

static int resolve_tenant_profiles(struct resolver *resolver, json_t *tenant, const struct yaml_item *item)
{
    json_t *profiles = json_object_get(resolver->config, "profiles");
    json_t *names = json_object_get(tenant, "profiles");
    const char *name;
    json_t *value;
    size_t index;

    if (!names) {
        json_object_set_new(tenant, "profiles", names = json_array());
        json_object_foreach (profiles, name, value)
            json_array_insert_new(names, strcmp(name, "default") == 0 ? 0 : json_array_size(names),
                                  json_string(name));
    }
    if (json_array_size(names) == 0)
        return yaml_item_error(item, resolver->err, "a tenant needs at least one profile");
    json_array_foreach (names, index, value)
        if (config_check_member(profiles, json_string_value(value), "profile", resolver->err) < 0)
            return locate(entry_at(item, index), resolver->err);
    return 0;
}

static int claim_endpoint(struct resolver *resolver, const char *name, const char *endpoint)
{
    const char *owner = json_get_string(resolver->endpoints, endpoint);

    if (*owner)
        return error_set(resolver->err, "%s is already used, by the tenant \"%s\"", endpoint, owner);
    json_object_set_new(resolver->endpoints, endpoint, json_string(name));
    return 0;
}

static int resolve_sockets(struct resolver *resolver, const char *name, json_t *tenant, const char *kind,
                           const struct yaml_item *item)
{
    const char *state = json_get_string(resolver->config, "state");
    bool encrypted = json_array_size(json_object_get(tenant, "client_keys")) > 0;
    json_t *endpoint;
    size_t index;

    if (!json_object_get(tenant, kind)) {
        AUTO_FREE char *file =
            xasprintf(IPC_SCHEME "%s/%s.sock", strcmp(name, "local") == 0 ? "." : name, kind);
        AUTO_FREE char *usual = endpoint_normalise(file, state, resolver->err);

        json_object_set_new(tenant, kind, json_pack("[s]", usual));
    }
    json_array_foreach (json_object_get(tenant, kind), index, endpoint) {
        const char *text = json_string_value(endpoint);

        /* The default ones are measured when a service is to bind them; `run` does not need them. */
        if (claim_endpoint(resolver, name, text) < 0 ||
            (item && endpoint_check(text, encrypted, resolver->err) < 0))
            return locate(entry_at(item, index), resolver->err);
    }
    return 0;
}

static int resolve_tenant(struct resolver *resolver, const char *name, json_t *tenant,
                          const struct yaml_item *item)
{
    if (strcmp(name, FOLDER_INSTANCES) == 0)
        return yaml_item_error(item->key, resolver->err, "the name \"%s\" is taken in the state folder",
                               name);
    if (resolver->options->rules || !json_object_get(tenant, "rules"))
        json_object_set(tenant, "rules", json_object_get(resolver->config, "rules"));
    for (const char *const *kind = config_socket_kinds; *kind; kind++)
        if (resolve_sockets(resolver, name, tenant, *kind, yaml_item_get(item, *kind)) < 0)
            return -1;
    return resolve_tenant_profiles(resolver, tenant, yaml_item_get(item, "profiles"));
}

static int resolve_workers(struct resolver *resolver, const struct yaml_item *item)
{
    const json_t *workers = json_object_get(resolver->config, "workers");
    const json_t *listen = json_object_get(workers, "listen");
    const char *name;
    json_t *tenant;
    json_t *value;
    size_t index;

    json_array_foreach (listen, index, value)
        if (endpoint_path(json_string_value(value)))
            return yaml_item_error(entry_at(yaml_item_get(item, "listen"), index), resolver->err,
                                   "workers join over " TCP_SCHEME);
    /* A worker sees every tenant's jobs, so no tenant may hold its key. */
    json_array_foreach (json_object_get(workers, "keys"), index, value)
        json_object_foreach (json_object_get(resolver->config, "tenants"), name, tenant)
            if (json_has_string(json_object_get(tenant, "client_keys"), json_string_value(value)))
                return yaml_item_error(entry_at(yaml_item_get(item, "keys"), index), resolver->err,
                                       "this is a client key of the tenant \"%s\"; make workers their own",
                                       name);
    if (json_get_integer(resolver->config, "slots") > 0 || json_array_size(listen) > 0)
        return 0;
    const char *cause = "with 0 slots and no workers.listen, no job could run";
    return resolver->options->slots
               ? error_set(resolver->err, "%s", cause)
               : yaml_item_error(yaml_item_get(resolver->tree, "slots"), resolver->err, "%s", cause);
}

static int resolve_slots(struct resolver *resolver)
{
    const struct setting *setting = setting_find(config_schema, "slots");
    const char *flag = resolver->options->slots;
    cpu_set_t cores;

    if (flag) {
        char *end;
        long slots = strtol(flag, &end, DECIMAL);

        if (!*flag || *end || slots < (long)setting->min || slots > (long)setting->max)
            return error_set(resolver->err, "--slots must be a whole number from %g to %g", setting->min,
                             setting->max);
        json_object_set_new(resolver->config, "slots", json_integer(slots));
    } else if (!json_object_get(resolver->config, "slots")) {
        long count = sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;

        json_object_set_new(resolver->config, "slots", json_integer(count));
    }
    return 0;
}

static int resolve_top_level(struct resolver *resolver)
{
    const struct pipeline_options *options = resolver->options;
    json_t *config = resolver->config;
    AUTO_FREE char *state = state_path(options->state, resolver->err);

    if (!state)
        return -1;
    if (json_object_set_new(config, "state", json_string(state)) < 0)
        return error_set(resolver->err, "the state folder's path is not UTF-8 (choose another with --state)");
    json_object_set_new(config, "gate", json_boolean(!options->no_gate));
    config_fill(config, config_schema, NULL);
    config_fill(json_object_get(config, "limits"), config_limits_schema, NULL);
    if (options->rules)
        set_text(config, "rules", config_rules_path(resolver->current_folder, options->rules));
    if (!json_object_get(config, "server_key"))
        set_text(config, "server_key", config_path(state, "server.key"));
    return resolve_slots(resolver);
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

json_t *config_resolve(const struct yaml_item *tree, const char *folder,
                       const struct pipeline_options *options, struct error *err)
{
    AUTO_JSON json_t *config = tree ? config_read(tree, config_schema, folder, err) : json_object();
    AUTO_JSON json_t *endpoints = json_object();
    AUTO_FREE char *current = getcwd(NULL, 0);
    struct resolver resolver = {config, tree, options, folder, current ? current : "/", endpoints, err};
    const char *name;
    json_t *section;

    if (!config || check_flags(options, err) < 0 || resolve_top_level(&resolver) < 0)
        return NULL;
    json_object_foreach (json_object_get(config, "profiles"), name, section)
        if (resolve_profile(&resolver, section, yaml_item_get(yaml_item_get(tree, "profiles"), name)) < 0)
            return NULL;
    json_object_foreach (json_object_get(config, "tenants"), name, section)
        if (resolve_tenant(&resolver, name, section, yaml_item_get(yaml_item_get(tree, "tenants"), name)) < 0)
            return NULL;
    return resolve_workers(&resolver, yaml_item_get(tree, "workers")) < 0 ? NULL : json_incref(config);
}

json_t *config_load(const struct pipeline_options *options, struct error *err)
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

const char *config_pick_tenant(const json_t *config, const char *wanted, struct error *err)
{
    json_t *tenants = json_object_get(config, "tenants");

    if (!wanted && (json_object_get(tenants, "local") || json_object_size(tenants) == 0))
        wanted = "local";
    if (!wanted)
        return json_object_iter_key(json_object_iter(tenants));
    return config_check_member(tenants, wanted, "tenant", err) < 0 ? NULL : wanted;
}
