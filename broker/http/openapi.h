/*
 * GET /v1/openapi.json. schemas/openapi.json describes any service. A tenant gets it narrowed to its own
 * profiles, limits and tokens, so that a request that fits the schemas is not `invalid`.
 */
#pragma once

#include "broker/http/call.h"

/* Reads the file, so the role must not be confined yet. NULL on failure. */
struct openapi *openapi_load(struct error *err);
/* Accepts NULL. */
void openapi_delete(struct openapi *openapi);
/* Writes each tenant's document anew, so that a request for it costs only a copy. */
void openapi_configure(struct openapi *openapi, const struct settings *settings);
/* A route's `write`. */
void openapi_answer(const struct call *call, const struct wire_reply *reply, struct answer *out);
