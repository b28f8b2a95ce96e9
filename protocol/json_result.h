/* The `result` message of the wire protocol, which the executor, the scheduler and the audit sink all build.
 */
#pragma once

#include "common/json.h"

/* Every field that a result always has, empty, with status "ok". */
json_t *json_result_new(void);
/* Sets the status and fills `error`. A NULL `name` means the status, capitalised. */
void json_result_fail(json_t *result, const char *status, const char *name, const char *format, ...)
    PRINTF_LIKE(4);
/* Appends the JSON frame. `meta` is the request's own JSON text, or empty; `result` must not hold that key.
 */
void json_result_encode(struct buffer *out, const json_t *result, struct bytes meta);
