/* What a request can ask for. */
#pragma once

#include "common/base.h"

enum operation {
    OP_RUN,
    OP_OPEN,
    OP_CLOSE,
    OP_EXTEND,
    OP_WRITE,
    OP_READ,
    OP_LIST,
    OP_REMOVE,
    /* Those above are jobs, and are recorded. Those below ask about jobs. */
    OP_FETCH,
    OP_CANCEL,
    OP_RESULTS,
    OP_STATUS,
    OP_TOOL_RESULT,
    OP_UNKNOWN
};

/* By operation, and NULL-ended. */
extern const char *const operation_names[OP_UNKNOWN + 1];

enum operation operation_named(const char *name);
bool operation_is_job(enum operation op);
