#include "analyzer/rules/rule_yaml.h"

#include <ctype.h>
#include <stdlib.h>

#include "analyzer/rules/matcher_yaml.h"

enum {
    MAX_ID_LENGTH = 64,
    MAX_CWE = 99999
};

static const char *const rule_keys[] = {
    "id", "action", "message", "hint", "cwe", MATCHER_KEYS, MATCHER_EXCEPTION_KEYS, "tests", NULL};
static const char *const matcher_keys[] = {MATCHER_KEYS, NULL};
static const char *const test_keys[] = {"match", "pass", NULL};
static const char *const actions[] = {ACTION_OFF, "reject", "warn", "log", NULL};

const char *rule_yaml_read_action(const struct yaml_item *item, bool may_be_off, struct error *err)
{
    return may_be_off ? rule_yaml_read_choice(item, actions, "reject, warn, log or off", err)
                      : rule_yaml_read_choice(item, actions + 1, "reject, warn or log", err);
}

/* 78, CWE-78, or a list of those. */
static int read_weaknesses(const struct yaml_item *list, json_t *rule, struct error *err)
{
    if (rule_yaml_count(list) > 0)
        json_object_set_new(rule, "cwe", json_array());
    for (size_t i = 0; i < rule_yaml_count(list); i++) {
        const struct yaml_item *item = rule_yaml_entry(list, i);
        char *end;
        long number =
            strtol(item->text.data + (starts_with(item->text, "CWE-") ? strlen("CWE-") : 0), &end, DECIMAL);

        if (number < 1 || number > MAX_CWE || (*end && *end != ':'))
            return yaml_item_error(item, err, "write a CWE as 78 or CWE-78");
        json_array_append_new(json_object_get(rule, "cwe"), json_integer(number));
    }
    return 0;
}

static int read_tests(const struct yaml_item *map, json_t *id, json_t *tests, struct error *err)
{
    const char *code;

    if (map && yaml_item_check_keys(map, test_keys, err) < 0)
        return -1;
    for (const char *const *key = test_keys; *key; key++) {
        const struct yaml_item *list = yaml_item_get(map, *key);

        for (size_t i = 0; i < rule_yaml_count(list); i++) {
            const struct yaml_item *item = rule_yaml_entry(list, i);

            if (yaml_item_string(item, &code, err) < 0)
                return yaml_item_error(item, err, "a test is Python code as text; put it in quotes");
            json_array_append_new(tests,
                                  json_pack("{sO sb so so}", "rule", id, "matches", key == test_keys, "code",
                                            json_text(item->text), "place", rule_yaml_place(item)));
        }
    }
    return 0;
}

static int check_id(const struct yaml_item *rule, struct error *err)
{
    const struct yaml_item *item = yaml_item_get(rule, "id");
    const char *id;

    if (!item)
        return yaml_item_error(rule, err, "a rule needs an \"id\"");
    if (yaml_item_string(item, &id, err) < 0)
        return -1;
    const char *end = id;
    while (isalnum((unsigned char)*end) || (*end && strchr("-_./", *end)))
        end++;
    if (*end || end == id || end - id > MAX_ID_LENGTH)
        return yaml_item_error(item, err, "an id has 1 to %d letters, digits and - _ . /", MAX_ID_LENGTH);
    if (string_is(id, RULE_ID_SYNTAX) || string_is(id, RULE_ID_LIMIT))
        return yaml_item_error(item, err, "the gate itself uses the id \"%s\"; choose another", id);
    return 0;
}

static int check_has_matcher(const struct yaml_item *item, const json_t *rule, struct error *err)
{
    for (const char *const *key = matcher_keys; *key; key++)
        if (json_object_get(rule, *key))
            return 0;
    return yaml_item_error(item, err,
                           "this rule needs a matcher: names, imports, attributes, escapes, calls or query");
}

/* A YAML block ends with a line break, which is no part of the sentence. */
static void trim(json_t *rule, const char *key)
{
    struct bytes text = json_get_bytes(rule, key);

    while (text.length > 0 && isspace((unsigned char)text.data[text.length - 1]))
        text.length--;
    json_object_set_new(rule, key, json_text(text));
}

json_t *rule_yaml_read_rule(const struct yaml_item *item, json_t *tests, json_t *queries, struct error *err)
{
    AUTO_JSON json_t *rule = json_pack("{ss ss}", "action", "reject", "message", "A rule forbids this.");
    const struct yaml_item *action = yaml_item_get(item, "action");

    if (yaml_item_check_keys(item, rule_keys, err) < 0 || check_id(item, err) < 0 ||
        rule_yaml_copy_text(item, "id", rule, err) < 0 ||
        (action && !rule_yaml_read_action(action, false, err)) ||
        rule_yaml_copy_text(item, "action", rule, err) < 0 ||
        rule_yaml_copy_text(item, "message", rule, err) < 0 ||
        rule_yaml_copy_text(item, "hint", rule, err) < 0 ||
        read_weaknesses(yaml_item_get(item, "cwe"), rule, err) < 0 ||
        matcher_yaml_read(item, rule, queries, err) < 0 || check_has_matcher(item, rule, err) < 0 ||
        read_tests(yaml_item_get(item, "tests"), json_object_get(rule, "id"), tests, err) < 0)
        return NULL;
    trim(rule, "message");
    trim(rule, "hint");
    return json_incref(rule);
}
