/*
 * The regular expressions of a query's #match?. They are PCRE2's, except where that would change the meaning
 * of one that was written for glibc's POSIX syntax.
 */
#pragma once

#include "analyzer/regex.h"

/* Appends the query with "\w" as "\\w" in those expressions, since tree-sitter would drop the backslash. */
void query_regex_keep_backslashes(struct buffer *out, struct bytes query);
struct regex *query_regex_new(struct bytes source, struct error *err);
