/* A misspelt metavariable or label gives a rule that loads and never fires. */
#pragma once

#include "analyzer/rules/loading/yaml_values.h"

/* Warns of each metavariable and taint label that the rule asks about and nowhere binds. The rule is valid.
 */
void unbound_names_warn(const struct yaml_item *rule, json_t *warnings);
