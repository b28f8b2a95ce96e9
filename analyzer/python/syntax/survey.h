/* What the executor needs to know of the code. It comes from the tokens, so it works with the gate off too.
 */
#pragma once

#include "analyzer/unit.h"
#include "common/json.h"

/* Each appends to an array, and adds nothing that an earlier call with the same array and pool has added. */
void survey_names(const struct unit *unit, json_t *names);
/* Absolute imports only. For `from a.b import c` that is a.b. */
void survey_imports(const struct unit *unit, json_t *imports);
