#include "analyzer/rules/loading/option_yaml.h"

#include "analyzer/compare.h"

static const char *const flag_keys[] = {
    "constant_propagation",
    "symbolic_propagation",
    "implicit_deep_exprstmt",
    "ac_matching",
    "commutative_boolop",
    "symmetric_eq",
    "taint_assume_safe_functions",
    "taint_assume_safe_indexes",
    "taint_assume_safe_comparisons",
    "taint_assume_safe_booleans",
    "taint_assume_safe_numbers",
    "taint_only_propagate_through_assignments",
    "taint_unify_mvars",
    "interfile", /* changes nothing */
    NULL,
};

static json_t *read_option(const struct yaml_item *item, struct error *err)
{
    const char *name = item->key->text.data;

    if (string_in(name, flag_keys))
        return rule_yaml_read_flag(item, err);
    if (string_is(name, "taint_focus_on"))
        return rule_yaml_read_choice(item, WORDS("source", "sink"), "source or sink", err)
                   ? json_text(item->text)
                   : NULL;
    yaml_item_format_error(item->key, err, "\"%s\" under \"options\" is not supported", name);
    return NULL;
}

int option_yaml_read(const struct yaml_item *map, json_t *rule, struct error *err)
{
    if (rule_yaml_count(map) == 0)
        return 0;
    if (yaml_item_expect(map, YAML_ITEM_MAP, err) < 0)
        return -1;

    json_t *options = json_object();
    json_object_set_new(rule, "options", options);
    for (size_t i = 0; i < map->count; i++)
        if (json_object_set_new(options, map->items[i]->key->text.data, read_option(map->items[i], err)) < 0)
            return -1;
    return 0;
}
