/* The `except` of an override, which spares names that an inherited rule would fire on. */
#pragma once

#include "analyzer/rules/loading/yaml_values.h"

/* Adds the list to the rule's exceptions. An entry that could spare nothing is an error. */
int narrowing_apply(const struct yaml_item *list, json_t *rule, struct error *err);
/* Whether the rule has any matcher that `except` bears on. */
bool narrowing_is_possible(const json_t *rule);
