/* The statements that bind a function, a class or a module to a name. */
#pragma once

#include "analyzer/rules/taint/run.h"

void definitions_run_function(struct taint_run *run, struct node *node);
/* The caller runs the class's body between these two. */
void definitions_start_class(struct taint_run *run, struct node *node);
void definitions_finish_class(struct taint_run *run, struct node *node);
void definitions_run_import(struct taint_run *run, struct node *node);

/* Gives the parameters of the function that is being analysed their values. */
void definitions_bind_parameters(struct taint_run *run);
/* Anything may call the functions that this one defines, once it has ended. Reports what that would leak. */
void definitions_check_uncalled(struct taint_run *run);
