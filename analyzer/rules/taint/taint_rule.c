#include "analyzer/rules/taint/taint_rule.h"

#include <sodium.h>

enum {
    DIGEST_BYTES = 12
};

static const char *const role_keys[] = {
    [TAINT_SOURCE] = "pattern-sources",
    [TAINT_SINK] = "pattern-sinks",
    [TAINT_SANITIZER] = "pattern-sanitizers",
    [TAINT_PROPAGATOR] = "pattern-propagators",
};

bool taint_rule_is_asked_for(const struct rule *rule)
{
    return string_is(json_get_string(rule->definition, "mode"), "taint");
}

const char *taint_digest(struct arena *arena, struct bytes text)
{
    unsigned char hash[crypto_generichash_BYTES];
    size_t size = sodium_base64_ENCODED_LEN(DIGEST_BYTES, sodium_base64_VARIANT_URLSAFE);

    crypto_generichash(hash, sizeof(hash), (const unsigned char *)text.data, text.length, NULL, 0);
    return sodium_bin2base64(arena_allocate(arena, size), size, hash, DIGEST_BYTES,
                             sodium_base64_VARIANT_URLSAFE);
}

static bool is_lone_metavariable(const char *pattern)
{
    return *pattern == '$' && !strpbrk(pattern, " ([.=");
}

/* The YAML reader bounds the depth. */
static bool has_focus(const json_t *formula)
{
    if (json_object_get(formula, "focus-metavariable") ||
        is_lone_metavariable(json_get_string(formula, "pattern")))
        return true;
    JSON_FOR_EACH (term, json_object_get(formula, "patterns"))
        if (has_focus(term))
            return true;
    JSON_FOR_EACH (choice, json_object_get(formula, "pattern-either"))
        if (!has_focus(choice))
            return false;
    return json_object_get(formula, "pattern-either");
}

static bool read_flag(const json_t *entry, const char *key, bool usual)
{
    const json_t *flag = json_object_get(entry, key);

    return flag ? !json_is_false(flag) : usual;
}

static const char *read_text(const json_t *entry, const char *key, const char *usual)
{
    return *json_get_string(entry, key) ? json_get_string(entry, key) : usual;
}

static int read_labels(struct taint_rule *rule, struct arena *arena, enum taint_role role,
                       const json_t *entry, struct taint_spec *spec, struct error *err)
{
    const char *label = read_text(entry, "label", role == TAINT_SOURCE ? LABEL_DEFAULT : NULL);
    const char *condition = read_text(entry, "requires", role == TAINT_SINK ? LABEL_DEFAULT : NULL);
    const json_t *replaced = json_object_get(entry, "replace-labels");

    spec->label = label ? labels_add(&rule->labels, arena, bytes_of(label), err) : LABEL_NONE;
    spec->replaced = replaced ? 0 : LABELS_ALL;
    if (label && spec->label < 0)
        return -1;
    JSON_FOR_EACH (name, replaced) {
        int old = labels_add(&rule->labels, arena, bytes_of(json_string_value(name)), err);

        if (old < 0)
            return -1;
        spec->replaced |= label_bit(old);
    }
    spec->condition_text = condition;
    spec->condition = condition ? label_condition_parse(&rule->labels, arena, condition, err) : NULL;
    return condition && !spec->condition ? -1 : 0;
}

static struct taint_options read_options(const json_t *options)
{
    return (struct taint_options){
        .safe_functions = json_get_bool(options, "taint_assume_safe_functions"),
        .safe_indexes = json_get_bool(options, "taint_assume_safe_indexes"),
        .safe_comparisons = json_get_bool(options, "taint_assume_safe_comparisons"),
        .safe_booleans = json_get_bool(options, "taint_assume_safe_booleans"),
        .safe_numbers = json_get_bool(options, "taint_assume_safe_numbers"),
        .only_assignments = json_get_bool(options, "taint_only_propagate_through_assignments"),
        .unifies = json_get_bool(options, "taint_unify_mvars"),
        .points_at_source = string_is(json_get_string(options, "taint_focus_on"), "source"),
    };
}

const struct taint_rule *taint_rule_new(struct formula_set *formulas, struct arena *arena,
                                        const struct rule *rule, struct error *err)
{
    struct taint_rule *made = ARENA_NEW(arena, struct taint_rule);
    const json_t *options = json_object_get(rule->definition, "options");

    *made = (struct taint_rule){
        .rule = rule, .key = taint_digest(arena, bytes_of(rule->id)), .options = read_options(options)};
    for (enum taint_role role = 0; role < TAINT_ROLE_COUNT; role++) {
        JSON_FOR_EACH (entry, json_object_get(rule->definition, role_keys[role])) {
            struct taint_spec *spec = ARENA_APPEND(arena, &made->specs[role]);

            *spec = (struct taint_spec){
                .formula = formula_new(formulas, entry, options, err),
                .is_exact = read_flag(entry, "exact", role == TAINT_SINK),
                .has_side_effect = read_flag(entry, "by-side-effect", role == TAINT_PROPAGATOR),
                .has_only_side_effect = json_is_string(json_object_get(entry, "by-side-effect")),
                .is_not_conflicting = json_get_bool(entry, "not_conflicting"),
                .has_focus = has_focus(entry),
                .from = json_get_string(entry, "from"),
                .to = json_get_string(entry, "to"),
            };
            if (!spec->formula || read_labels(made, arena, role, entry, spec, err) < 0) {
                error_format_prefix(err, "%s", role_keys[role]);
                return NULL;
            }
        }
    }
    return made;
}
