#include "executor/packages/packages.h"

#include <stdlib.h>
#include <string.h>

#include "config/pin.h"
#include "executor/packages/install.h"

/* An installation, and the jobs that wait for it. */
struct shared_install {
    LIST_ENTRY(shared_install) siblings;
    char *cache_folder;
    char *key;
    struct install *install;
    TAILQ_HEAD(, package_request) waiting;
};

/* All that decides which files an installation gives. The cache's keys are digests of it. */
struct package_recipe {
    json_t *wanted;
    json_t *listed;
    int64_t size_mib;
    json_t *locked;
    const char *index;
    struct texts hosts;
    json_t *python;
};

static const struct field recipe_fields[] = {
    FIELD(package_recipe, wanted),   FIELD(package_recipe, listed),
    FIELD(package_recipe, size_mib), FIELD(package_recipe, locked),
    FIELD(package_recipe, index),    FIELD(package_recipe, hosts),
    FIELD(package_recipe, python),   {0},
};

static void shared_delete(struct shared_install *shared)
{
    LIST_REMOVE(shared, siblings);
    if (shared->install)
        install_delete(shared->install);
    free(shared->cache_folder);
    free(shared->key);
    free(shared);
}

static void detach(struct package_request *request)
{
    TAILQ_REMOVE(&request->shared->waiting, request, queue);
    request->shared = NULL;
}

void packages_withdraw(struct package_request *request)
{
    struct shared_install *shared = request->shared;

    if (!shared)
        return;
    detach(request);
    if (TAILQ_EMPTY(&shared->waiting))
        shared_delete(shared);
}

static void refuse(struct package_request *request, enum status status, const char *cause)
{
    AUTO_RESULT struct result *result = result_new();

    result_fail(result, status, NULL, "The packages could not be installed: %s.", cause);
    request->on_answer(request->context, NULL, result);
}

static void on_installed(void *context, const struct result *result)
{
    struct shared_install *shared = context;
    bool installed = result->status == STATUS_OK;

    for (struct package_request *request; (request = TAILQ_FIRST(&shared->waiting));) {
        struct package_tree *tree = installed ? cache_find(shared->cache_folder, shared->key) : NULL;

        detach(request);
        if (installed && !tree)
            refuse(request, STATUS_UNAVAILABLE, "other packages pushed them out of the cache at once");
        else
            request->on_answer(request->context, tree, result);
    }
    shared_delete(shared);
}

/* Joins the same installation if one is under way. */
static struct shared_install *join_install(struct packages *packages, struct install_request wanted,
                                           struct error *err)
{
    struct shared_install *shared;

    LIST_FOREACH (shared, &packages->installs, siblings)
        if (strcmp(shared->key, wanted.key) == 0 && strcmp(shared->cache_folder, wanted.cache_folder) == 0)
            return shared;
    shared = xmalloc(sizeof(*shared));
    *shared =
        (struct shared_install){.cache_folder = xstrdup(wanted.cache_folder), .key = xstrdup(wanted.key)};
    TAILQ_INIT(&shared->waiting);
    LIST_INSERT_HEAD(&packages->installs, shared, siblings);
    wanted.cache_folder = shared->cache_folder;
    wanted.key = shared->key;
    wanted.on_end = on_installed;
    wanted.context = shared;
    shared->install = install_new(&wanted, err);
    if (shared->install)
        return shared;
    shared_delete(shared);
    return NULL;
}

static json_t *write_list(struct texts texts)
{
    json_t *list = json_array();

    FOR_EACH (text, texts)
        json_array_append_new(list, json_string(*text));
    return list;
}

/* NULL unless the profile allows each of the pins. */
static json_t *write_recipe(struct texts pins, const struct package_settings *section,
                            const struct package_source *source, struct error *err)
{
    AUTO_JSON json_t *requested = write_list(pins);
    AUTO_JSON json_t *allowed = write_list(section->allow);
    AUTO_JSON json_t *wanted = pins_choose(requested, allowed, err);
    AUTO_JSON json_t *listed = pins_of_list(allowed);
    struct package_recipe recipe = {wanted,        listed,        section->size_mib, source->locked,
                                    source->index, source->hosts, source->python};

    return wanted ? fields_write(recipe_fields, &recipe, json_object()) : NULL;
}

void packages_take(struct packages *packages, const char *state_folder, const struct profile *profile,
                   struct texts pins, struct package_request *request)
{
    const struct package_source *source = profile ? MAP_FIND(packages->sources, profile->name) : NULL;
    struct error err;
    AUTO_JSON json_t *recipe = source ? write_recipe(pins, profile->packages, source, &err) : NULL;

    if (!recipe) {
        refuse(request, STATUS_INVALID, source ? err.message : "this profile allows none");
        return;
    }
    AUTO_FREE char *key = cache_key(recipe);
    /* The dot keeps it apart from the folders of tenants, whose names have none. */
    AUTO_FREE char *folder = xasprintf("%s/packages.cache/%s", state_folder, profile->name);
    struct package_tree *tree = cache_find(folder, key);
    if (tree) {
        request->on_answer(request->context, tree, NULL);
        return;
    }
    struct install_request wanted = {packages->spec, profile, source, recipe, folder, key, NULL, NULL};
    request->shared = join_install(packages, wanted, &err);
    if (request->shared)
        TAILQ_INSERT_TAIL(&request->shared->waiting, request, queue);
    else
        refuse(request, STATUS_UNAVAILABLE, err.message);
}
