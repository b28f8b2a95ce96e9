#include "analyzer/rules/loading/rule_yaml.h"

#include <ctype.h>
#include <stdlib.h>

#include "analyzer/rules/loading/formula_yaml.h"
#include "analyzer/rules/loading/matcher_yaml.h"
#include "analyzer/rules/loading/narrowing.h"
#include "analyzer/rules/loading/unbound_names.h"

enum {
    MAX_ID_LENGTH = 255,
    MAX_CWE = 99999
};

/* Semgrep's keys that have no bearing on a finding. */
#define IGNORED_KEYS "fix", "fix-regex", "min-version", "max-version", "version"

static const char *const rule_keys[] = {
    "id",    "action",          "message",  "hint",     "cwe",   MATCHER_KEYS, MATCHER_EXCEPTION_KEYS,
    "tests", FORMULA_RULE_KEYS, "severity", "metadata", "paths", IGNORED_KEYS, NULL};
static const char *const matcher_keys[] = {MATCHER_KEYS, FORMULA_KEYS, "mode", NULL};
static const char *const test_keys[] = {"match", "pass", NULL};
static const char *const actions[] = {ACTION_OFF, "reject", "warn", "log", NULL};

static const struct {
    const char *name;
    enum action action;
} severities[] = {
    {"CRITICAL", ACTION_REJECT}, {"ERROR", ACTION_REJECT},   {"HIGH", ACTION_REJECT},
    {"WARNING", ACTION_WARN},    {"MEDIUM", ACTION_WARN},    {"INFO", ACTION_LOG},
    {"LOW", ACTION_LOG},         {"EXPERIMENT", ACTION_LOG}, {"INVENTORY", ACTION_LOG},
};

const char *rule_yaml_read_action(const struct yaml_item *item, bool may_be_off, struct error *err)
{
    return may_be_off ? rule_yaml_read_choice(item, actions, "reject, warn, log or off", err)
                      : rule_yaml_read_choice(item, actions + 1, "reject, warn or log", err);
}

static int read_severity(const struct yaml_item *item, json_t *rule, struct error *err)
{
    if (!item)
        return 0;
    for (size_t i = 0; i < COUNT_OF(severities); i++) {
        if (string_is(item->text.data, severities[i].name)) {
            json_object_set_new(rule, "severity", json_string(severities[i].name));
            return json_object_set_new(rule, "action", json_string(action_names[severities[i].action]));
        }
    }
    return yaml_item_error(item, err,
                           "\"severity\" is CRITICAL, HIGH, ERROR, MEDIUM, WARNING, LOW or INFO, not \"%s\"",
                           item->text.data);
}

/* From 78, CWE-78 or "CWE-78: its title". False for anything else. */
static bool add_weakness(const struct yaml_item *item, json_t *rule)
{
    char *end;
    long number =
        strtol(item->text.data + (starts_with(item->text, "CWE-") ? strlen("CWE-") : 0), &end, DECIMAL);

    if (number < 1 || number > MAX_CWE || (*end && *end != ':'))
        return false;
    if (!json_object_get(rule, "cwe"))
        json_object_set_new(rule, "cwe", json_array());
    json_array_append_new(json_object_get(rule, "cwe"), json_integer(number));
    return true;
}

/* `metadata` may hold anything, so nothing in it is a mistake. */
static int read_weaknesses(const struct yaml_item *item, json_t *rule, struct error *err)
{
    const struct yaml_item *own = yaml_item_get(item, "cwe");
    const struct yaml_item *list = own ? own : yaml_item_get(yaml_item_get(item, "metadata"), "cwe");

    for (size_t i = 0; i < rule_yaml_count(list); i++)
        if (!add_weakness(rule_yaml_entry(list, i), rule) && own)
            return yaml_item_error(rule_yaml_entry(list, i), err, "write a CWE as 78 or CWE-78");
    return 0;
}

bool rule_yaml_is_for(const json_t *rule, enum language language)
{
    bool has_shell_matcher = matcher_yaml_find(rule, WORDS(SHELL_MATCHER_KEYS));

    if (language == LANGUAGE_BASH)
        return has_shell_matcher || formula_is_for(rule, language);
    return formula_is_for(rule, language) &&
           (!has_shell_matcher || matcher_yaml_find(rule, WORDS(PYTHON_MATCHER_KEYS, FORMULA_KEYS, "mode")));
}

/* Whether the glob asks for an ending, such as *.html, that no file of the rule's languages has. */
static bool is_for_other_files(const struct yaml_item *glob, const json_t *rule)
{
    const char *ending = strrchr(glob->text.data, '.');

    return ending && ending > glob->text.data && ending[-1] == '*' && !strpbrk(ending, "*?[{/") &&
           !string_in(ending, WORDS(".py", ".pyi", ".pyw", ".ipynb", ".md", ".jsonl")) &&
           !(string_in(ending, WORDS(".sh", ".bash")) && rule_yaml_is_for(rule, LANGUAGE_BASH));
}

/* A block has no path, and the code's author names its files. So `paths` spares no code. */
static int check_paths(const struct yaml_item *item, const json_t *rule, json_t *warnings, struct error *err)
{
    const struct yaml_item *paths = yaml_item_get(item, "paths");
    const struct yaml_item *include = yaml_item_get(paths, "include");
    size_t others = 0;

    if (rule_yaml_count(paths) == 0)
        return 0;
    if (yaml_item_check_keys(paths, WORDS("include", "exclude"), err) < 0)
        return -1;
    for (size_t i = 0; i < rule_yaml_count(include); i++)
        others += is_for_other_files(rule_yaml_entry(include, i), rule);
    if (others > 0 && others == rule_yaml_count(include))
        return yaml_item_error(include, err,
                               "\"paths\" includes no Python, and other files are not supported");
    rule_yaml_warn(warnings, paths->key, "\"paths\" is ignored, so rule \"%s\" applies to all code",
                   yaml_item_get(item, "id")->text.data);
    return 0;
}

/* In a rule for both languages, a fence marks a test as shell. */
static enum language language_of_test(const json_t *rule, struct bytes code)
{
    bool is_fenced = starts_with(code, "```bash") || starts_with(code, "```sh");

    return !rule_yaml_is_for(rule, LANGUAGE_PYTHON) || (is_fenced && rule_yaml_is_for(rule, LANGUAGE_BASH))
               ? LANGUAGE_BASH
               : LANGUAGE_PYTHON;
}

static int read_tests(const struct yaml_item *map, const json_t *rule, json_t *tests, struct error *err)
{
    const char *code;

    if (map && yaml_item_check_keys(map, test_keys, err) < 0)
        return -1;
    for (const char *const *key = test_keys; *key; key++) {
        const struct yaml_item *list = yaml_item_get(map, *key);

        for (size_t i = 0; i < rule_yaml_count(list); i++) {
            const struct yaml_item *item = rule_yaml_entry(list, i);

            if (yaml_item_string(item, &code, err) < 0)
                return yaml_item_error(item, err, "a test is code as text; put it in quotes");
            json_array_append_new(tests,
                                  json_pack("{sO sb sb so so}", "rule", json_object_get(rule, "id"),
                                            "is_shell", language_of_test(rule, item->text) == LANGUAGE_BASH,
                                            "matches", key == test_keys, "code", json_text(item->text),
                                            "place", rule_yaml_place(item)));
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

static int check_language(const struct yaml_item *item, const json_t *rule, struct error *err)
{
    const char *for_python = matcher_yaml_find(rule, WORDS(PYTHON_MATCHER_KEYS, "unless"));
    const char *for_shell = matcher_yaml_find(rule, WORDS(SHELL_MATCHER_KEYS));
    const struct yaml_item *languages = yaml_item_get(item, "languages");

    if (for_python && !formula_is_for(rule, LANGUAGE_PYTHON))
        return yaml_item_error(yaml_item_get(item, for_python)->key, err,
                               "\"%s\" is for Python; in a rule for shell use \"commands\" or a \"pattern\"",
                               for_python);
    if (for_shell && !formula_is_for(rule, LANGUAGE_BASH) &&
        (languages || matcher_yaml_find(rule, WORDS(FORMULA_KEYS))))
        return yaml_item_error(yaml_item_get(item, for_shell)->key, err, "\"%s\" needs \"languages: [bash]\"",
                               for_shell);
    return 0;
}

static int check_has_matcher(const struct yaml_item *item, const json_t *rule, struct error *err)
{
    for (const char *const *key = matcher_keys; *key; key++)
        if (json_object_get(rule, *key))
            return 0;
    return yaml_item_error(item, err,
                           "this rule needs a matcher: pattern, patterns, pattern-either, pattern-regex, "
                           "names, imports, attributes, escapes, calls or query; or for shell, commands");
}

/* Beside a query alone it does nothing either, but files that have it there must go on loading. */
static int check_exceptions(const struct yaml_item *item, const json_t *rule, struct error *err)
{
    if (!json_object_get(rule, "except") || json_object_get(rule, "query") || narrowing_is_possible(rule))
        return 0;
    return yaml_item_error(yaml_item_get(item, "except")->key, err,
                           "\"except\" has no effect on patterns; use \"pattern-not\"");
}

static int read_rule(const struct yaml_item *item, json_t *rule, struct rule_extras extras, struct error *err)
{
    const struct yaml_item *action = yaml_item_get(item, "action");

    if (formula_yaml_check_keys(item, rule_keys, err) < 0 || check_id(item, err) < 0 ||
        rule_yaml_copy_text(item, "id", rule, err) < 0 ||
        read_severity(yaml_item_get(item, "severity"), rule, err) < 0 ||
        (action && !rule_yaml_read_action(action, false, err)) ||
        rule_yaml_copy_text(item, "action", rule, err) < 0 ||
        rule_yaml_copy_sentence(item, "message", rule, err) < 0 ||
        rule_yaml_copy_sentence(item, "hint", rule, err) < 0 || read_weaknesses(item, rule, err) < 0 ||
        matcher_yaml_read(item, rule, extras.queries, err) < 0 ||
        formula_yaml_read(item, rule, extras.queries, extras.warnings, err) < 0 ||
        check_language(item, rule, err) < 0 || check_has_matcher(item, rule, err) < 0 ||
        check_exceptions(item, rule, err) < 0 || check_paths(item, rule, extras.warnings, err) < 0 ||
        read_tests(yaml_item_get(item, "tests"), rule, extras.tests, err) < 0)
        return -1;
    unbound_names_warn(item, extras.warnings);
    return 0;
}

json_t *rule_yaml_read_rule(const struct yaml_item *item, struct rule_extras extras, struct error *err)
{
    AUTO_JSON json_t *rule = json_pack("{ss ss}", "action", "reject", "message", "A rule forbids this.");
    const struct yaml_item *id = yaml_item_get(item, "id");
    size_t first_query = json_array_size(extras.queries);
    struct error cause;
    int result = read_rule(item, rule, extras, &cause);

    for (size_t i = first_query; i < json_array_size(extras.queries); i++)
        json_object_set(json_array_get(extras.queries, i), "rule", json_object_get(rule, "id"));
    if (result == 0)
        return json_incref(rule);
    if (id && id->text.length > 0)
        error_format(err, 0, "%s (in rule \"%.*s\")", cause.message, MAX_ID_LENGTH, id->text.data);
    else
        *err = cause;
    return NULL;
}
