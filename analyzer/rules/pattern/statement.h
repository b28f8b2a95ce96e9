/* One statement of a pattern against one of the code. */
#pragma once

#include "analyzer/rules/pattern/attempt.h"

/* The code may also be an `elif`. */
node_matcher match_statement;
node_matcher match_decorator;
/* The function or the class, if the statement is one with decorators; else the statement. */
struct node *statement_definition(const struct node *statement);
/* Where a match of the statement starts and ends. */
struct span statement_span(const struct node *pattern, const struct node *statement);
