/* Python's operators on the integers that fit 64 bits. */
#pragma once

#include "analyzer/python/names/constants.h"

/* False for any other result. `symbol` may end in the = of an augmented assignment. */
bool arithmetic_apply(const char *symbol, int64_t left, int64_t right, int64_t *result);
/* False unless the constant is such an integer. */
bool arithmetic_read(const struct constant *constant, int64_t *value);
struct constants arithmetic_fold(struct folding *folding, const char *symbol, struct constants left,
                                 struct constants right);
