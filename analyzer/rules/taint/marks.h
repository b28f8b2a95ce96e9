/* Ties the matches of a rule's sources, sinks, sanitizers and propagators to nodes, and applies them. */
#pragma once

#include "analyzer/rules/taint/run.h"

struct spec_match {
    const struct taint_spec *spec;
    const struct match *match;
};
struct spec_matches LIST_OF(struct spec_match);

/* `found` has a list for each role. */
void marks_place(struct taint_run *run, const struct spec_matches *found);

/* Each gives the node's value. `operands` is what went into a call or an operator, whatever came out. */
const struct value *marks_apply(struct taint_run *run, struct node *node, const struct value *value,
                                const struct value *operands);
/* For a target that is about to get the value. `operands` are its object and its index. */
const struct value *marks_apply_to_target(struct taint_run *run, struct node *node, const struct value *value,
                                          const struct value *operands);

/* Whether the function has a sink in it, or names a function that leads to one. */
bool marks_lead_to_sink(struct taint_run *run, const struct node *function);
/* Whether the rule says itself what this call does with its arguments: it is a sink, or fills its receiver.
 */
bool marks_describe_call(const struct taint_run *run, const struct node *call);
