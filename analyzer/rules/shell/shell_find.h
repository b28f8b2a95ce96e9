/* Every place in a shell block that one pattern matches. */
#pragma once

#include "analyzer/rules/pattern/attempt.h"
#include "analyzer/rules/shell/shell_pattern.h"

/* As pattern_find. */
struct matches shell_pattern_find(struct attempt *attempt, const struct shell_pattern *pattern,
                                  const struct capture *within);
