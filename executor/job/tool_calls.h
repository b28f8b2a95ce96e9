/* Checks a job's calls to the client's tools before they leave the executor. */
#pragma once

#include "protocol/message.h"

/* Start one as {.allowed = names, .bytes_left = N}. */
struct tool_calls {
    const json_t *allowed;
    size_t bytes_left;
    int64_t count;
    int64_t last_number;
};

/* Whether this `tool_call` is one that the runner could have sent; if so it is counted. */
bool tool_calls_admit(struct tool_calls *calls, const struct message *call);
