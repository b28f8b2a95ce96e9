/*
 * Checks Python files without a service, as `lockgate run` would send them. This process finds and reads
 * them, and a confined child parses them.
 */
#pragma once

#include "analyzer/check/script_report.h"

/*
 * Each loads `rules` as rule_set_load does, prints what it finds and its errors, and returns the exit code.
 * The path "-" is stdin. A folder stands for its .py files.
 */
int script_check_all(const char *rules, char **paths, size_t count, enum check_format format);
int script_explain(const char *rules, const char *path);
