/* One rule, from its YAML to the JSON that a rule index takes. Errors are "file:line:column: cause". */
#pragma once

#include "analyzer/rules/loading/yaml_values.h"
#include "protocol/request.h"

#define ACTION_OFF "off"

/* The lists that reading a rule appends to. */
struct rule_extras {
    json_t *tests;
    json_t *queries; /* for query_check.h */
    json_t *warnings;
};

/* NULL on failure. */
json_t *rule_yaml_read_rule(const struct yaml_item *item, struct rule_extras extras, struct error *err);
/* NULL on failure. The string belongs to `item`. */
const char *rule_yaml_read_action(const struct yaml_item *item, bool may_be_off, struct error *err);
/* Whether a rule that has been read has a matcher for that language. */
bool rule_yaml_is_for(const json_t *rule, enum language language);
