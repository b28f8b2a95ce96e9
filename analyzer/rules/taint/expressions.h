/* The value of an expression, and what working it out or assigning to it does to the state. */
#pragma once

#include "analyzer/rules/taint/run.h"

const struct value *expression_evaluate(struct taint_run *run, struct node *node);
/* `step` is what a path shows for the assignment. */
void expression_assign(struct taint_run *run, struct node *target, const struct value *value,
                       const struct node *step);
/* What a loop over the value gets. `node` is the expression that it came from. */
const struct value *expression_element(struct taint_run *run, struct node *node, const struct value *value);
/* The value of a `def` or a lambda. Its defaults are worked out here. */
const struct value *expression_define(struct taint_run *run, struct node *function);
