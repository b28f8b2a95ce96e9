/* A request's line and headers. All of it is untrusted. */
#pragma once

#include "protocol/field.h"

#define HTTP_CHUNKED (-1)

struct http_pair {
    const char *name;
    const char *value;
};
struct http_pairs LIST_OF(struct http_pair);

/* The path and the query are still percent-encoded, so that %2F and %00 can be told from what they stand for.
 */
struct http_head {
    const char *method;
    const char *path;
    struct http_pairs query;
    struct http_pairs headers;
};

/* NULL if it is not there. */
const char *http_head_get(const struct http_head *head, const char *name);
/* Whether the header is there, and is `type` with or without parameters. */
bool http_head_has_type(const struct http_head *head, const char *name, const char *type);
/*
 * The body's stated size, or HTTP_CHUNKED. Fails if a proxy could read the head otherwise than this server,
 * and so be made to pass on a second request inside the first.
 */
int http_head_check(const struct http_head *head, int64_t *body_size, struct error *err);
/* A copy, with each %XX decoded. */
struct bytes http_unescape(struct bytes text, struct arena *memory);
