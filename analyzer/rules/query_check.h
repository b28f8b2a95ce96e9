/* Whether the queries of rule files compile. Each is {text, place}, and the first mistake is the error. */
#pragma once

#include "common/json.h"

/* In a confined child, if there are any. */
int query_check_confined(json_t *queries, struct error *err);
int query_check_here(const json_t *queries, struct error *err);
