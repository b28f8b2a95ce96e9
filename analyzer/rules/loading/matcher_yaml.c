#include "analyzer/rules/loading/matcher_yaml.h"

#include <ctype.h>
#include <float.h>
#include <stdlib.h>

#include "analyzer/python/lookalikes/lookalike.h"
#include "analyzer/python/names/qualified_name.h"

enum {
    MAX_POSITION = 255,
    OCTAL = 8
};

static const char *const glob_keys[] = {GLOB_MATCHER_KEYS, COMMAND_MATCHER_KEYS, "except", NULL};
static const char *const call_keys[] = {"name", "position", "keyword", "matches", "equals", "is", NULL};
static const char *const argument_kinds[] = {"string", "computed", NULL};
static const char *const lookalikes[] = {LOOKALIKE_WORDS, NULL};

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
    /* Released rule files may have a bare get_ipython, and must still load. */
    if (is_callable && !strpbrk(text.data, ".*") && qualified_name_is_builtin(text.data) &&
        !string_is(text.data, "get_ipython"))
        return yaml_item_error(item, err, "names start with their module: write builtins.%s", text.data);
    return 0;
}

static int check_command_glob(const struct yaml_item *item, const char *key, struct error *err)
{
    const char *text = item->text.data;
    const char *blank = strpbrk(text, " \t\n");
    bool has_subcommand = string_is(key, "runs-output-of") && blank && blank > text && *blank == ' ' &&
                          blank[1] && !strpbrk(blank + 1, " \t\n");

    if (*text && item->text.length <= NAME_MAX_LENGTH && (!blank || has_subcommand))
        return 0;
    return yaml_item_error(item, err,
                           "\"%s\" is not the name of a command; to match arguments, use a \"pattern\"",
                           item->text.data);
}

const char *matcher_yaml_find(const json_t *rule, const char *const *keys)
{
    while (*keys && !json_object_get(rule, *keys))
        keys++;
    return *keys;
}

int matcher_yaml_read_globs(const struct yaml_item *list, const char *key, json_t *rule, struct error *err)
{
    bool names_commands = string_in(key, WORDS(COMMAND_MATCHER_KEYS)) ||
                          (string_is(key, "except") && matcher_yaml_find(rule, WORDS(COMMAND_MATCHER_KEYS)));
    const char *text;

    if (rule_yaml_count(list) > 0)
        json_object_set_new(rule, key, json_array());
    for (size_t i = 0; i < rule_yaml_count(list); i++) {
        const struct yaml_item *item = rule_yaml_entry(list, i);

        if (yaml_item_string(item, &text, err) < 0 ||
            (names_commands ? check_command_glob(item, key, err) : check_glob(item, key, err)) < 0)
            return -1;
        json_array_append_new(json_object_get(rule, key), json_text(item->text));
    }
    return 0;
}

int matcher_yaml_read_unless(const struct yaml_item *list, json_t *rule, struct error *err)
{
    if (list)
        json_object_del(rule, "unless");
    if (rule_yaml_count(list) > 0)
        json_object_set_new(rule, "unless", json_array());
    for (size_t i = 0; i < rule_yaml_count(list); i++) {
        const char *word = rule_yaml_read_choice(
            rule_yaml_entry(list, i), lookalikes,
            "constant-import, own-class, description, same-spelling or star-import", err);

        if (!word)
            return -1;
        json_array_append_new(json_object_get(rule, "unless"), json_string(word));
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
    if (rule_yaml_copy_text(item, "name", call, err) < 0 ||
        check_glob(yaml_item_get(item, "name"), "calls", err) < 0 ||
        rule_yaml_copy_text(item, "keyword", call, err) < 0 ||
        rule_yaml_copy_text(item, "matches", call, err) < 0 ||
        (position && yaml_item_integer(position, 0, MAX_POSITION, &number, err) < 0) ||
        (equals && yaml_item_expect(equals, YAML_ITEM_SCALAR, err) < 0) ||
        (kind && !rule_yaml_read_choice(kind, argument_kinds, "string or computed", err)))
        return -1;
    if (position)
        json_object_set_new(call, "position", json_integer(number));
    if (equals)
        json_object_set_new(call, "equals", read_constant(equals));
    return rule_yaml_copy_text(item, "is", call, err);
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

static int read_does(const struct yaml_item *list, json_t *rule, struct error *err)
{
    for (size_t i = 0; i < rule_yaml_count(list); i++) {
        if (!rule_yaml_read_choice(rule_yaml_entry(list, i), WORDS(DOES_ENDLESS_FORKING),
                                   DOES_ENDLESS_FORKING, err))
            return -1;
        json_object_set_new(rule, "does", json_pack("[s]", DOES_ENDLESS_FORKING));
    }
    return 0;
}

int matcher_yaml_read(const struct yaml_item *item, json_t *rule, json_t *queries, struct error *err)
{
    const struct yaml_item *query = yaml_item_get(item, "query");

    for (const char *const *key = glob_keys; *key; key++)
        if (matcher_yaml_read_globs(yaml_item_get(item, *key), *key, rule, err) < 0)
            return -1;
    if (read_calls(yaml_item_get(item, "calls"), rule, err) < 0 ||
        read_does(yaml_item_get(item, "does"), rule, err) < 0 ||
        matcher_yaml_read_unless(yaml_item_get(item, "unless"), rule, err) < 0 ||
        rule_yaml_copy_text(item, "query", rule, err) < 0)
        return -1;
    if (query)
        json_array_append_new(queries, json_pack("{sO so}", "text", json_object_get(rule, "query"), "place",
                                                 rule_yaml_place(query)));
    return 0;
}
