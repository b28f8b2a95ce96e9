/* What a call returns also stands for its elements, so `entry_points().load` names the load of each entry. */
#pragma once

#include "analyzer/python/names/flow.h"

/* `result` is a new name for the node. Gives it to what is picked from the node, or collects it. */
void results_pass_on(struct flow *flow, struct node *node, const struct qualified_name *result);
