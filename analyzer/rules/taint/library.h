/* What a call is taken to do when it may run code that the analysis has no summary of. */
#pragma once

#include "analyzer/rules/taint/calls.h"

/* The methods that turn an object into text, or into its items. */
extern const char *const library_conversions[];

/* After calls_run. `callee` is the value of the expression before the parentheses. Gives the call's value. */
const struct value *library_call(struct taint_run *run, struct taint_call *call, const struct value *callee);
