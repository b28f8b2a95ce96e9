#include "analyzer/rules/rule_yaml.h"

#include <ctype.h>
#include <float.h>
#include <stdlib.h>

#include "analyzer/python/names/qualified_name.h"
#include "analyzer/rules/rule_index.h"

enum {
    MAX_ID_LENGTH = 64,
    MAX_POSITION = 255,
    MAX_CWE = 99999,
    OCTAL = 8
};

#define MATCHER_KEYS GLOB_MATCHER_KEYS, "calls", "query"

static const char *const rule_keys[] = {"id",         "action", "message", "hint", "cwe",
                                        MATCHER_KEYS, "except", "tests",   NULL};
static const char *const glob_keys[] = {GLOB_MATCHER_KEYS, "except", NULL};
static const char *const matcher_keys[] = {MATCHER_KEYS, NULL};
static const char *const call_keys[] = {"name", "position", "keyword", "matches", "equals", "is", NULL};
static const char *const test_keys[] = {"match", "pass", NULL};
static const char *const actions[] = {ACTION_OFF, "reject", "warn", "log", NULL};
static const char *const argument_kinds[] = {"string", "computed", NULL};

size_t rule_yaml_count(const struct yaml_item *list)
{
    if (!list || yaml_item_is_null(list))
        return 0;
    return list->kind == YAML_ITEM_LIST ? list->count : 1;
}

const struct yaml_item *rule_yaml_entry(const struct yaml_item *list, size_t index)
{
    return list->kind == YAML_ITEM_LIST ? list->items[index] : list;
}

json_t *rule_yaml_place(const struct yaml_item *item)
{
    AUTO_FREE char *place = xasprintf("%s:%zu:%zu", item->file, item->line, item->column);

    return json_text(bytes_of(place));
}

static const char *read_choice(const struct yaml_item *item, const char *const *choices, const char *listed,
                               struct error *err)
{
    const char *word;

    if (yaml_item_string(item, &word, err) < 0)
        return NULL;
    if (string_in(word, choices))
        return word;
    yaml_item_format_error(item, err, "expected %s, not \"%s\"", listed, word);
    return NULL;
}

const char *rule_yaml_read_action(const struct yaml_item *item, bool may_be_off, struct error *err)
{
    return may_be_off ? read_choice(item, actions, "reject, warn, log or off", err)
                      : read_choice(item, actions + 1, "reject, warn or log", err);
}

/* Does nothing if the map lacks the key. */
static int copy_text(const struct yaml_item *map, const char *key, json_t *out, struct error *err)
{
    const struct yaml_item *item = yaml_item_get(map, key);
    const char *text;

    if (item && yaml_item_string(item, &text, err) < 0)
        return -1;
    return item ? json_object_set_new(out, key, json_text(item->text)) : 0;
}

/* A mistake here would be a rule that loads and never fires. */
static int check_glob(const struct yaml_item *item, const char *key, struct error *err)
{
    struct bytes text = item->text;
    bool is_callable = string_is(key, "names") || string_is(key, "calls");

    for (const char *at = text.data; *at; at++) {
        at += starts_with(bytes_of(at), "().") && !string_is(key, "imports") ? strlen("()") : 0;
        if (isascii((unsigned char)*at) && !isalnum((unsigned char)*at) && !strchr("_.*", *at))
            return yaml_item_error(item, err, "\"%s\" is not a name: use only letters, digits, _, . and *",
                                   text.data);
    }
    if (text.length == 0 || text.length > NAME_MAX_LENGTH || glob_matches(".*", text) ||
        glob_matches("*.", text) || strstr(text.data, ".."))
        return yaml_item_error(item, err, "\"%s\" is not a dotted name", text.data);
    if (string_is(key, "attributes") && strchr(text.data, '.'))
        return yaml_item_error(item, err, "an attribute has no dots; put \"%s\" under \"names\"", text.data);
    if (is_callable && !strpbrk(text.data, ".*") && qualified_name_is_builtin(text.data))
        return yaml_item_error(item, err, "names start with their module: write builtins.%s", text.data);
    return 0;
}

static int read_globs(const struct yaml_item *list, const char *key, json_t *rule, struct error *err)
{
    const char *text;

    if (rule_yaml_count(list) > 0)
        json_object_set_new(rule, key, json_array());
    for (size_t i = 0; i < rule_yaml_count(list); i++) {
        const struct yaml_item *item = rule_yaml_entry(list, i);

        if (yaml_item_string(item, &text, err) < 0 || check_glob(item, key, err) < 0)
            return -1;
        json_array_append_new(json_object_get(rule, key), json_text(item->text));
    }
    return 0;
}

static json_t *read_constant(const struct yaml_item *item)
{
    const char *text = item->text.data;
    double number;
    bool truth;

    if (yaml_item_is_null(item) || (!item->quoted && string_is(text, "None")))
        return json_null();
    if (yaml_item_bool(item, &truth, IGNORE_ERROR) == 0)
        return json_boolean(truth);
    if (!item->quoted && starts_with(item->text, "0o"))
        return json_integer(strtoll(text + 2, NULL, OCTAL));
    return yaml_item_number(item, -DBL_MAX, DBL_MAX, &number, IGNORE_ERROR) == 0 ? json_real(number)
                                                                                 : json_text(item->text);
}

static int read_call(const struct yaml_item *item, json_t *call, struct error *err)
{
    const struct yaml_item *position = yaml_item_get(item, "position");
    const struct yaml_item *equals = yaml_item_get(item, "equals");
    const struct yaml_item *kind = yaml_item_get(item, "is");
    int test_count = !!equals + !!kind + !!yaml_item_get(item, "matches");
    int64_t number = 0;

    if (yaml_item_check_keys(item, call_keys, err) < 0)
        return -1;
    if (!yaml_item_get(item, "name"))
        return yaml_item_error(item, err, "a call needs a \"name\"");
    if (test_count > 1)
        return yaml_item_error(item, err, "give only one of \"matches\", \"equals\" and \"is\"");
    if (test_count > 0 && !position && !yaml_item_get(item, "keyword"))
        return yaml_item_error(item, err,
                               "say which argument is meant, with \"position\", \"keyword\" or both");
    if (copy_text(item, "name", call, err) < 0 || check_glob(yaml_item_get(item, "name"), "calls", err) < 0 ||
        copy_text(item, "keyword", call, err) < 0 || copy_text(item, "matches", call, err) < 0 ||
        (position && yaml_item_integer(position, 0, MAX_POSITION, &number, err) < 0) ||
        (equals && yaml_item_expect(equals, YAML_ITEM_SCALAR, err) < 0) ||
        (kind && !read_choice(kind, argument_kinds, "string or computed", err)))
        return -1;
    if (position)
        json_object_set_new(call, "position", json_integer(number));
    if (equals)
        json_object_set_new(call, "equals", read_constant(equals));
    return copy_text(item, "is", call, err);
}

static int read_calls(const struct yaml_item *list, json_t *rule, struct error *err)
{
    if (rule_yaml_count(list) > 0)
        json_object_set_new(rule, "calls", json_array());
    for (size_t i = 0; i < rule_yaml_count(list); i++) {
        json_t *call = json_object();

        json_array_append_new(json_object_get(rule, "calls"), call);
        if (read_call(rule_yaml_entry(list, i), call, err) < 0)
            return -1;
    }
    return 0;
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

static int read_matchers(const struct yaml_item *item, json_t *rule, json_t *queries, struct error *err)
{
    const struct yaml_item *query = yaml_item_get(item, "query");

    for (const char *const *key = glob_keys; *key; key++)
        if (read_globs(yaml_item_get(item, *key), *key, rule, err) < 0)
            return -1;
    if (read_calls(yaml_item_get(item, "calls"), rule, err) < 0 || copy_text(item, "query", rule, err) < 0)
        return -1;
    if (query)
        json_array_append_new(queries, json_pack("{sO so}", "text", json_object_get(rule, "query"), "place",
                                                 rule_yaml_place(query)));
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
        copy_text(item, "id", rule, err) < 0 || (action && !rule_yaml_read_action(action, false, err)) ||
        copy_text(item, "action", rule, err) < 0 || copy_text(item, "message", rule, err) < 0 ||
        copy_text(item, "hint", rule, err) < 0 ||
        read_weaknesses(yaml_item_get(item, "cwe"), rule, err) < 0 ||
        read_matchers(item, rule, queries, err) < 0 ||
        read_tests(yaml_item_get(item, "tests"), json_object_get(rule, "id"), tests, err) < 0)
        return NULL;
    trim(rule, "message");
    trim(rule, "hint");
    return json_incref(rule);
}
