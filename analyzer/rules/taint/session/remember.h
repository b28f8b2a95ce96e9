/* Writes what a unit leaves for later ones, in the form that memory.h describes, to `program->learned`. */
#pragma once

#include "analyzer/rules/taint/run.h"

/* The values that the module's code may have given to globals, and the definitions that those lead to. */
void remember_run(struct taint_run *run, const struct definition *module);
/* What is the same for every rule. */
void remember_names(struct taint_program *program);
