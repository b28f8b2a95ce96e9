/* A result for a request that did not get to run. */
#pragma once

#include "common/json.h"

/* For `unavailable`, where nothing better is known. */
#define DEFAULT_RETRY_SECONDS 1.0

/* Still lacks its id. `retry_after` is left out when it is 0. */
json_t *refusal_new(const char *status, double retry_after, const char *format, ...) PRINTF_LIKE(3);

#define refusal_invalid(...) refusal_new("invalid", 0, __VA_ARGS__)
#define refusal_unavailable(...) refusal_new("unavailable", DEFAULT_RETRY_SECONDS, __VA_ARGS__)

/* Fills in `id` (NULL for none) and `sandbox.gate`, and appends the JSON frame. For any result. */
void reply_encode(struct buffer *out, json_t *result, const char *id, bool gate, struct bytes meta);
/* Whether the result's status says that its job was not admitted. */
bool refusal_is(const json_t *result);
