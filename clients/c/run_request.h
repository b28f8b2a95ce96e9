/* From the options of `lockgate run` to a wire request. */
#pragma once

#include "clients/c/client.h"

/* As they were typed. NULL when not given. */
struct run_options {
    struct client_options client;
    const char *code;    /* exactly one of this and `program` */
    const char *program; /* a path, or "-" for stdin */
    const char *input;
    const char *user;
    const char *id;
    const char *timeout;
    const char *memory_mib;
    const char *const *env; /* these three are always there, and NULL-ended */
    const char *const *files;
    const char *const *packages;
    const char *output; /* the folder for the job's files */
    bool as_json;
};

struct run_request {
    json_t *header;
    struct bytes *frames;
    size_t frame_count;
};

/* Fails with err->number EILSEQ or EFBIG for content that no request can carry. Release it either way. */
int run_request_build(struct run_request *request, const struct run_options *options, struct error *err);
void run_request_release(struct run_request *request);
