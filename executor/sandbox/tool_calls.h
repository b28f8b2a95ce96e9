/* Checks a job's calls to the client's tools before they leave the executor. */
#pragma once

#include "protocol/runner_messages.h"

/* Start one as {.allowed = names, .bytes_left = N}. */
struct tool_calls {
    struct texts allowed;
    size_t bytes_left;
    int64_t count; /* it may pass MAX_TOOL_CALLS by a little: such a call is to be refused */
    int64_t last_number;
};

/* The call, now counted, if this is a `tool_call` that the runner could have sent; else NULL. */
const struct runner_tool_call *tool_calls_admit(struct tool_calls *calls, struct message *message);
/* The rest of that check, whose time grows with the part. */
bool tool_arguments_are_valid(struct bytes text);
