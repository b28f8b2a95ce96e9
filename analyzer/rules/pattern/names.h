/* Dotted names of a pattern, against what the code's names resolve to. */
#pragma once

#include "analyzer/rules/pattern/attempt.h"

/* `pattern` is dotted. This leaves out the case in which the code just spells it the same. */
node_matcher match_resolved_name;
