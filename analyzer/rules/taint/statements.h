/* Follows control flow through the statements of a function or a module. */
#pragma once

#include "analyzer/rules/taint/run.h"

/* Adds to the function's summary. If that grows, its callers are queued. */
void statements_analyse(struct taint_run *run, struct definition *function);
