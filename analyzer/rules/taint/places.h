/* Reading and changing variables and their parts, in the state of the function that is being analysed. */
#pragma once

#include "analyzer/rules/taint/run.h"

const struct value *root_read(struct taint_run *run, struct taint_root *root);
/* The functions, classes and modules that the variable is bound to anywhere. */
const struct value *root_code(struct taint_run *run, struct taint_root *root);
/* The value that an import gives to this name, which is one of its children's. */
const struct value *imported_value(struct taint_run *run, const struct node *name, bool only_code);
/* The uploaded module that a dotted or relative name ends in, interned; else NULL. */
const char *imported_module(struct taint_run *run, const struct node *dotted);
const struct value *class_bases(struct taint_run *run, struct definition *class);

struct taint_place place_of(struct taint_run *run, struct node *node);
/* The place that the value was read from, if it is an input. */
struct taint_place place_of_input(const struct value *value);
const struct value *place_read(struct taint_run *run, struct taint_place place);
/* These accept a place with no root. This one puts another object there. */
void place_assign(struct taint_run *run, struct taint_place place, const struct value *value);
/* Adds to the object that is there, and so to its aliases. */
void place_add(struct taint_run *run, struct taint_place place, const struct value *value);
/* The object's items may have changed their positions. */
void place_reorder(struct taint_run *run, struct actual object);
void place_clean(struct taint_run *run, struct taint_place place);

/* `into`, joined with `after` wherever that differs from `before`. It is `into` itself if that adds nothing.
 */
const struct slots *state_merge(struct taint_run *run, const struct slots *into, const struct slots *before,
                                const struct slots *after);
/* What was done since `before` may also not have happened. */
void state_make_optional(struct taint_run *run, const struct slots *before);
/* The present state leads there too. Accepts NULL. */
void junction_add(struct taint_run *run, struct junction *junction);
/* The value may be raised here. */
void state_may_raise(struct taint_run *run, const struct value *value);
