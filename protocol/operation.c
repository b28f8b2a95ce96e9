#include "protocol/operation.h"

#include <string.h>

const char *const operation_names[OP_UNKNOWN + 1] = {
    [OP_RUN] = "run",
    [OP_OPEN] = "open",
    [OP_CLOSE] = "close",
    [OP_EXTEND] = "extend",
    [OP_WRITE] = "write",
    [OP_READ] = "read",
    [OP_LIST] = "list",
    [OP_REMOVE] = "remove",
    [OP_FETCH] = "fetch",
    [OP_CANCEL] = "cancel",
    [OP_RESULTS] = "results",
    [OP_STATUS] = "status",
    [OP_TOOL_RESULT] = "tool_result",
};

enum operation operation_named(const char *name)
{
    enum operation op = OP_RUN;

    while (op < OP_UNKNOWN && strcmp(operation_names[op], name) != 0)
        op++;
    return op;
}

bool operation_is_job(enum operation op)
{
    return op < OP_FETCH;
}
