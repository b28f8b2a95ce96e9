#include "protocol/refusal.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/clock.h"
#include "protocol/json_result.h"

json_t *json_refusal_new(const char *status, double retry_after, const char *format, ...)
{
    json_t *result = json_result_new();
    char message[ERROR_MESSAGE_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    json_result_fail(result, status, NULL, "%s", message);
    /* Rounded up, so that a client that waits exactly this long is let in. */
    if (retry_after > 0)
        json_object_set_new(result, "retry_after",
                            json_real(ceil(retry_after * MS_PER_SECOND) / MS_PER_SECOND));
    return result;
}

void json_reply_encode(struct buffer *out, json_t *result, const char *id, bool gate, struct bytes meta)
{
    json_object_set_new(result, "id", id ? json_string(id) : json_null());
    json_object_set_new(json_object_get(result, "sandbox"), "gate", json_boolean(gate));
    json_object_del(result, "meta");
    json_result_encode(out, result, meta);
}

bool json_refusal_is(const json_t *result)
{
    const char *status = json_get_string(result, "status");

    return strcmp(status, "invalid") == 0 || strcmp(status, "throttled") == 0 ||
           strcmp(status, "unavailable") == 0;
}
