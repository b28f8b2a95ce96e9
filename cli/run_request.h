/* From the flags of `lockgate run` to a wire request. */
#pragma once

#include "cli/options.h"
#include "common/json.h"

struct run_flags {
    const char *code;    /* exactly one of this and `program` */
    const char *program; /* a path, or "-" for stdin */
    const char *input;
    const char *profile;
    const char *user;
    const char *id;
    const char *timeout;
    const char *memory_mib;
    struct flag_values env;
    struct flag_values files;
    struct flag_values packages;
};

struct run_request {
    json_t *header;
    struct bytes frames[FLAG_MAX_VALUES];
    size_t frame_count;
};

/* Fails with err->number EILSEQ or EFBIG for content that no request can carry. Release it either way. */
int run_request_build(struct run_request *request, const struct run_flags *flags, struct error *err);
void run_request_release(struct run_request *request);
