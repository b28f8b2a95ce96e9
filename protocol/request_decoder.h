/* The decoder of client requests. Everything in one is untrusted. It checks form; the scheduler checks
 * policy. */
#pragma once

#include "common/json.h"
#include "protocol/request.h"
#include "protocol/token.h"

#define AUTO_REQUEST CLEANUP(decoded_request_release)

/* The most that any profile takes, so that nothing larger is ever copied. */
struct request_limits {
    size_t code_size;
    size_t files_size; /* of all files together; also of stdin, and of a tool's answer */
};

enum sender {
    SENDER_DEALER,
    SENDER_REQ,
    SENDER_PUSH
};

struct decoded_request {
    enum operation op;
    json_t *fields;      /* the small ones, checked; always `op` and `user`, and `id` when it was given */
    struct buffer code;  /* for OP_TOOL_RESULT, the answer as the executor takes it */
    struct buffer input; /* stdin */
    struct bytes meta;   /* JSON text inside the first frame, or empty */
    const struct bytes *files;
    size_t file_count;
};

/*
 * `frames` must outlive `out`. On failure `out` still has the id and meta if they could be read, for the
 * refusal. Release it either way.
 */
int request_decode(const struct bytes *frames, size_t frame_count, enum sender sender,
                   const struct request_limits *limits, struct decoded_request *out, struct error *err);
/* The same for two requests that differ only in spacing, field order, escapes or null fields outside `meta`.
 */
void request_digest(const struct decoded_request *request, char out[DIGEST_SIZE]);
void decoded_request_release(struct decoded_request *request);
