/* Calls of the code's own functions, classes and methods, by their summaries. */
#pragma once

#include "analyzer/rules/taint/run.h"

void calls_run(struct taint_run *run, struct taint_call *call);

/* Runs those of these methods that the object has, as an operator or a statement does. `operand` may be NULL.
 */
const struct value *calls_run_special(struct taint_run *run, const struct node *node, struct actual object,
                                      const char *const *methods, const struct value *operand);
/* Reads an attribute, which may be a property, a method, or a global of an uploaded module. */
const struct value *calls_read_attribute(struct taint_run *run, const struct node *node,
                                         const struct value *object, const char *key);
/* Runs a property's setter, if there is one. */
void calls_write_attribute(struct taint_run *run, const struct node *node, struct actual object,
                           const char *name, const struct value *value);
/* Adds to a function that is defined in this one the variables that it reads, since it may outlive them. */
const struct value *calls_close_over(struct taint_run *run, const struct value *value);
