/* The `steps` of a case: requests that it sends, one after another, to a session. */
#pragma once

#include "common/json.h"
#include "common/yaml_tree.h"

/* A new list of requests, each with its `op`, and perhaps `may_fail`. NULL if the item is no such list. */
json_t *steps_read(const struct yaml_item *list, struct error *err);
/* The steps as one text, for reports. */
json_t *steps_as_text(const json_t *steps);
/* Whether the case can go on after this step has failed. The last one always may. */
bool step_may_fail(const json_t *steps, size_t index);
