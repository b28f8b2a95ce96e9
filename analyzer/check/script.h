/*
 * Checks files without a service, as `lockgate run` would send their code. This process finds and reads
 * them, and a confined child parses them.
 */
#pragma once

#include "analyzer/check/script_report.h"

/*
 * Each loads the rules, prints what it finds and its errors, and returns the exit code.
 * The path "-" is stdin. A folder stands for its scripts and notebooks.
 */
int script_check_all(const struct check_options *options, char **paths, size_t count);
int script_explain(const struct check_options *options, const char *path);
