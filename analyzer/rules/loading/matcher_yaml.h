/* A rule's matchers of names, calls, queries and commands, from YAML to JSON. */
#pragma once

#include "analyzer/rules/loading/yaml_values.h"
#include "analyzer/rules/rule_index.h"

#define PYTHON_MATCHER_KEYS GLOB_MATCHER_KEYS, "calls", "query"
#define SHELL_MATCHER_KEYS COMMAND_MATCHER_KEYS, "does"
#define MATCHER_KEYS PYTHON_MATCHER_KEYS, SHELL_MATCHER_KEYS
/* The keys that narrow them. */
#define MATCHER_EXCEPTION_KEYS "except", "unless"

/* Adds those that the rule has to `rule`, and its query, not yet compiled, to `queries`. */
int matcher_yaml_read(const struct yaml_item *item, json_t *rule, json_t *queries, struct error *err);
/* The first of these keys that the rule has, or NULL. */
const char *matcher_yaml_find(const json_t *rule, const char *const *keys);
/* Sets `rule[key]`, unless the list is empty or NULL. Beside a matcher of commands, `except` names commands.
 */
int matcher_yaml_read_globs(const struct yaml_item *list, const char *key, json_t *rule, struct error *err);
/* Replaces `rule["unless"]`, unless the list is NULL. */
int matcher_yaml_read_unless(const struct yaml_item *list, json_t *rule, struct error *err);
