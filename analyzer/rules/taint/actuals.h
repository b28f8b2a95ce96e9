/* Which argument of a call goes to which parameter. */
#pragma once

#include "analyzer/rules/taint/run.h"

struct bound_parameter {
    const struct value *value;
    struct actual *actual; /* the argument that it is; NULL if it is none, or only a part of one */
};

/* One for each of the function's parameters. `receiver` comes before the arguments, and may be NULL. */
struct bound_parameter *actuals_bind(struct taint_run *run, const struct definition *function,
                                     struct actual *receiver, struct actuals arguments);
/* All that the arguments hold. */
const struct value *actuals_mixed(struct taint_run *run, struct actuals arguments);
