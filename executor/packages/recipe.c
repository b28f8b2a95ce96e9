#include "executor/packages/recipe.h"

#include "config/pin.h"

/* For runner/install_packages.py. The cache's keys are digests of it. */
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

json_t *package_recipe_new(const struct package_source *source, const struct package_settings *section,
                           struct texts pins, struct error *err)
{
    AUTO_JSON json_t *wanted = pins_choose(pins, section->allow, err);
    AUTO_JSON json_t *listed = pins_of_list(section->allow);
    struct package_recipe recipe = {wanted,        listed,        section->size_mib, source->locked,
                                    source->index, source->hosts, source->python};

    return wanted ? fields_write(recipe_fields, &recipe, json_object()) : NULL;
}
