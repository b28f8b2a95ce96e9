/* Every place in a unit that one pattern matches. */
#pragma once

#include "analyzer/rules/pattern/attempt.h"

/* `within` is NULL for the whole unit. The result is not sorted. */
struct matches pattern_find(struct attempt *attempt, const struct capture *within);
/*
 * Whether the pattern calls the same name as the one that gave `match`, and its arguments fit that call too.
 * A name may mean several things, but the earlier match is about just this one of them.
 */
bool pattern_fits_same_call(struct attempt *attempt, const struct match *match);
