/* The matchers of shell rules that are not patterns: `commands`, `runs-output-of` and `does`. */
#pragma once

#include "analyzer/bash/outline.h"
#include "analyzer/rules/match.h"

/* Adds to the matcher's hits. The caller has set its `index`, `explain` and `unit`. */
void command_match_run(struct matcher *matcher, const struct shell_outline *outline);
