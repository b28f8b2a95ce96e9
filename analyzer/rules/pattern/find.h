/* Every place in a unit that one pattern matches. */
#pragma once

#include "analyzer/rules/pattern/attempt.h"

/* `within` is NULL for the whole unit. The result is not sorted. */
struct matches pattern_find(struct attempt *attempt, const struct capture *within);
