/* One rule, from its YAML to the JSON that a rule index takes. Errors are "file:line:column: cause". */
#pragma once

#include "analyzer/rules/yaml_values.h"

#define ACTION_OFF "off"

/* Appends the rule's tests to `tests`, and its query, not yet compiled, to `queries`. NULL on failure. */
json_t *rule_yaml_read_rule(const struct yaml_item *item, json_t *tests, json_t *queries, struct error *err);
/* NULL on failure. The string belongs to `item`. */
const char *rule_yaml_read_action(const struct yaml_item *item, bool may_be_off, struct error *err);
