/* Checks Python files without a service, as `lockgate run` would send them. The path "-" is stdin. */
#pragma once

#include "analyzer/gate.h"

enum check_format {
    CHECK_AS_TEXT,
    CHECK_AS_JSON,
    CHECK_AS_SARIF
};

/* Each prints what it finds and its errors, and returns the exit code. A folder stands for its .py files. */
int script_check_all(struct gate *gate, char **paths, size_t count, enum check_format format);
int script_explain(struct gate *gate, const char *path);
