/* Semgrep's operators, from YAML to JSON of the same spelling and shape. */
#pragma once

#include "analyzer/rules/loading/yaml_values.h"
#include "analyzer/rules/pattern/formula.h"

#define TAINT_KEYS "pattern-sources", "pattern-sinks", "pattern-sanitizers", "pattern-propagators"
/* The keys of a rule that are read here. */
#define FORMULA_RULE_KEYS FORMULA_KEYS, TAINT_KEYS, "mode", "options", "languages"

/* As rule_yaml_check_keys, but it says where an operator belongs. */
int formula_yaml_check_keys(const struct yaml_item *map, const char *const *known, struct error *err);
/* Adds those that the rule has to `rule`, and their texts, not yet compiled, to `queries`. */
int formula_yaml_read(const struct yaml_item *item, json_t *rule, json_t *queries, json_t *warnings,
                      struct error *err);
