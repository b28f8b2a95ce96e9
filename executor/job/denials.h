/* The `denials` of a result: a short JSON list of {kind, name, count}. */
#pragma once

#include "common/json.h"

/* Adds to the entry's count, or makes the entry if the list has room for its kind. Returns it, or NULL. */
json_t *denials_add(json_t *denials, const char *kind, struct bytes name, int64_t count);
