/* A call as it is written: what it may run, and how sure that is. */
#pragma once

#include "analyzer/rules/taint/calls.h"

/* What a name means in front of parentheses. */
const struct value *call_site_read_name(struct taint_run *run, const struct node *name);
/* `call` has its node and its arguments. `receiver` counts if the callee is an attribute. Gives its value. */
const struct value *call_site_run(struct taint_run *run, struct taint_call *call, const struct value *callee,
                                  const struct value *receiver);
