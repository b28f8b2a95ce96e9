#include "executor/packages/packages.h"

#include <stdlib.h>
#include <string.h>

#include "config/pin.h"
#include "executor/packages/install.h"
#include "executor/packages/survey.h"
#include "protocol/json_result.h"

/* An installation, and the jobs that wait for it. */
struct package_order {
    TAILQ_ENTRY(package_order) siblings;
    struct packages *packages;
    char *cache_folder;
    char *key;
    struct install *install;
    TAILQ_HEAD(, package_request) waiting;
};

struct packages {
    struct template_spec spec;
    char *state_folder;
    json_t *surveys;
    TAILQ_HEAD(, package_order) orders;
};

json_t *packages_survey(json_t *profiles, struct error *err)
{
    AUTO_JSON json_t *surveys = json_object();
    const char *name;
    json_t *profile;

    json_object_foreach (profiles, name, profile) {
        if (json_is_object(json_object_get(profile, "packages")) &&
            json_object_set_new(surveys, name, survey_take(profile, err)) < 0) {
            error_format_prefix(err, "profile %s: packages", name);
            return NULL;
        }
    }
    return json_incref(surveys);
}

struct packages *packages_new(const struct template_spec *spec, const char *state_folder, json_t *surveys)
{
    struct packages *packages = xmalloc(sizeof(*packages));

    *packages = (struct packages){.spec = *spec, .state_folder = xstrdup(state_folder), .surveys = surveys};
    TAILQ_INIT(&packages->orders);
    return packages;
}

void packages_reload(struct packages *packages, json_t *surveys)
{
    json_decref(packages->surveys);
    packages->surveys = surveys;
}

void packages_delete(struct packages *packages)
{
    json_decref(packages->surveys);
    free(packages->state_folder);
    free(packages);
}

static void order_delete(struct package_order *order)
{
    TAILQ_REMOVE(&order->packages->orders, order, siblings);
    if (order->install)
        install_delete(order->install);
    free(order->cache_folder);
    free(order->key);
    free(order);
}

static void detach(struct package_request *request)
{
    TAILQ_REMOVE(&request->order->waiting, request, queue);
    request->order = NULL;
}

void packages_withdraw(struct package_request *request)
{
    struct package_order *order = request->order;

    if (!order)
        return;
    detach(request);
    if (TAILQ_EMPTY(&order->waiting))
        order_delete(order);
}

static void refuse(struct package_request *request, const char *status, const char *cause)
{
    json_t *result = json_result_new();

    json_result_fail(result, status, NULL, "The packages could not be installed: %s.", cause);
    request->on_answer(request->context, NULL, result);
}

/* `attempts` are the installer's, or NULL. */
static void grant(struct package_request *request, struct package_tree *tree, const json_t *attempts)
{
    request->on_answer(request->context, tree,
                       json_pack("{sO so*}", "packages", tree->packages, "egress", json_deep_copy(attempts)));
}

static void on_installed(void *context, json_t *result)
{
    struct package_order *order = context;
    bool installed = strcmp(json_get_string(result, "status"), "ok") == 0;

    for (struct package_request *request; (request = TAILQ_FIRST(&order->waiting));) {
        struct package_tree *tree = installed ? cache_find(order->cache_folder, order->key) : NULL;

        detach(request);
        if (tree)
            grant(request, tree, json_object_get(result, "egress"));
        else if (installed)
            refuse(request, "unavailable", "other packages pushed them out of the cache at once");
        else
            request->on_answer(request->context, NULL, json_deep_copy(result));
    }
    order_delete(order);
}

/* Joins the same installation if one is under way. */
static struct package_order *place_order(struct packages *packages, struct install_order wanted,
                                         struct error *err)
{
    struct package_order *order;

    TAILQ_FOREACH (order, &packages->orders, siblings)
        if (strcmp(order->key, wanted.key) == 0 && strcmp(order->cache_folder, wanted.cache_folder) == 0)
            return order;
    order = xmalloc(sizeof(*order));
    *order = (struct package_order){
        .packages = packages, .cache_folder = xstrdup(wanted.cache_folder), .key = xstrdup(wanted.key)};
    TAILQ_INIT(&order->waiting);
    TAILQ_INSERT_TAIL(&packages->orders, order, siblings);
    wanted.on_end = on_installed;
    wanted.context = order;
    order->install = install_new(&wanted, err);
    if (order->install)
        return order;
    order_delete(order);
    return NULL;
}

/* All that decides which files an installation gives. */
static json_t *write_recipe(json_t *wanted, const json_t *section, const json_t *survey)
{
    return json_pack("{sO so sO sO sO sO sO}", "wanted", wanted, "listed",
                     pins_of_list(json_object_get(section, "allow")), "size_mib",
                     json_object_get(section, "size_mib"), "locked", json_object_get(survey, "locked"),
                     "index", json_object_get(survey, "index"), "hosts", json_object_get(survey, "hosts"),
                     "python", json_object_get(survey, "python"));
}

void packages_take(struct packages *packages, const char *profile_name, const json_t *profile,
                   const json_t *pins, struct package_request *request)
{
    const json_t *section = json_object_get(profile, "packages");
    json_t *survey = json_object_get(packages->surveys, profile_name);
    struct error err;
    AUTO_JSON json_t *wanted = pins_choose(pins, json_object_get(section, "allow"), &err);

    if (!survey || !wanted) {
        refuse(request, "invalid", survey ? err.message : "this profile allows none");
        return;
    }
    AUTO_JSON json_t *recipe = write_recipe(wanted, section, survey);
    AUTO_FREE char *key = cache_key(recipe);
    /* The dot keeps it apart from the folders of tenants, whose names have none. */
    AUTO_FREE char *folder = xasprintf("%s/packages.cache/%s", packages->state_folder, profile_name);
    struct package_tree *tree = cache_find(folder, key);
    if (tree) {
        grant(request, tree, NULL);
        return;
    }
    struct install_order order = {&packages->spec, profile, survey, recipe, folder, key, NULL, NULL};
    request->order = place_order(packages, order, &err);
    if (request->order)
        TAILQ_INSERT_TAIL(&request->order->waiting, request, queue);
    else
        refuse(request, "unavailable", err.message);
}
