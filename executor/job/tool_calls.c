#include "executor/job/tool_calls.h"

#include "executor/job/job_limits.h"

static bool is_allowed(const struct tool_calls *calls, const json_t *wanted)
{
    size_t index;
    json_t *name;

    json_array_foreach (calls->allowed, index, name)
        if (json_equal(name, wanted))
            return true;
    return false;
}

static bool has_shape_of_arguments(struct bytes text)
{
    if (!json_is_modest(text))
        return false;
    /* The text is passed on as it is, so large integers stay exact. */
    AUTO_JSON json_t *parsed = json_loadb(
        text.data, text.length, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    return json_object_size(parsed) == 2 && json_is_array(json_object_get(parsed, "args")) &&
           json_is_object(json_object_get(parsed, "kwargs"));
}

bool tool_calls_admit(struct tool_calls *calls, const struct message *call)
{
    struct bytes arguments = message_part(call, 0);
    int64_t number = json_get_integer(call->header, "call");

    if (calls->count >= MAX_TOOL_CALLS || number <= calls->last_number ||
        arguments.length > calls->bytes_left || !is_allowed(calls, json_object_get(call->header, "name")) ||
        !has_shape_of_arguments(arguments))
        return false;
    calls->count++;
    calls->last_number = number;
    calls->bytes_left -= arguments.length;
    return true;
}
