/* What to tell a model whose code does not parse, when the cause is one of the usual ones. */
#pragma once

#include "analyzer/unit.h"

/* For a unit with a syntax fault. Never NULL. */
const char *hints_for_syntax_error(const struct unit *unit);
