/* A result for a request that did not get to run. */
#pragma once

#include "protocol/result.h"

/* For `unavailable`, where nothing better is known. */

/* Still lacks its id. `retry_after` is left out when it is 0. */
json_t *json_refusal_new(const char *status, double retry_after, const char *format, ...) PRINTF_LIKE(3);

#define json_refusal_invalid(...) json_refusal_new("invalid", 0, __VA_ARGS__)
#define json_refusal_unavailable(...) json_refusal_new("unavailable", DEFAULT_RETRY_SECONDS, __VA_ARGS__)

/* Fills in `id` (NULL for none) and `sandbox.gate`, and appends the JSON frame. For any result. */
void json_reply_encode(struct buffer *out, json_t *result, const char *id, bool gate, struct bytes meta);
/* Whether the result's status says that its job was not admitted. */
bool json_refusal_is(const json_t *result);
