/* Runs taint rules on one unit. docs/taint.md says what flows, and run.h how that is worked out. */
#pragma once

#include "analyzer/rules/taint/program.h"
#include "analyzer/rules/taint/taint_rule.h"

/* Call it only if the set has a taint rule. `context`, which may be NULL, and `change` are the session's. */
void taint_open(struct taint_program *program, struct search *search, struct hits *hits,
                const json_t *context, json_t *change);
/* Gives the rule its steps, and adds its hits. */
void taint_check(struct taint_program *program, const struct taint_rule *rule);
/* Adds what later units must know to the change, unless the unit has a fault. */
void taint_close(struct taint_program *program);
