#include "executor/sandbox/tool_calls.h"

#include <string.h>

#include "protocol/executor_messages.h"

enum {
    /* The runner stops at the first refusal that it reads, but a signal can make it miss one. */
    MAX_REFUSED_CALLS = 64
};

struct tool_arguments {
    json_t *args;
    json_t *kwargs;
    json_t *types; /* optional: which of those values stand for ones that JSON lacks */
};

static const struct field argument_fields[] = {
    FIELD(tool_arguments, args), FIELD(tool_arguments, kwargs), FIELD(tool_arguments, types), {0}};

static bool is_allowed(const struct tool_calls *calls, struct bytes name)
{
    return strlen(name.data) == name.length && texts_contain(calls->allowed, name.data);
}

bool tool_arguments_are_valid(struct bytes text)
{
    struct tool_arguments arguments = {0};

    if (!json_is_modest(text))
        return false;
    /* The text is passed on as it is, so large integers stay exact. */
    AUTO_JSON json_t *parsed = json_loadb(
        text.data, text.length, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    return fields_read(argument_fields, parsed, &arguments, NULL, IGNORE_ERROR) == 0 &&
           json_object_size(parsed) == (json_is_object(arguments.types) ? 3 : 2) &&
           json_is_array(arguments.args) && json_is_object(arguments.kwargs);
}

const struct runner_tool_call *tool_calls_admit(struct tool_calls *calls, struct message *message)
{
    const struct runner_tool_call *call = MESSAGE_AS(message, runner_tool_call);
    struct bytes arguments = message_part(message, 0);

    if (!call || calls->count >= MAX_TOOL_CALLS + MAX_REFUSED_CALLS || call->call <= calls->last_number ||
        arguments.length > calls->bytes_left || !is_allowed(calls, call->name))
        return NULL;
    calls->count++;
    calls->last_number = call->call;
    calls->bytes_left -= arguments.length;
    return call;
}
