/* One output stream of a job: what is kept of it, its true size, and how much has been streamed. */
#pragma once

#include "common/buffer.h"

/* Start one as {.kept.cap = N}. */
struct capture {
    struct buffer kept;
    size_t total;
    size_t streamed;
};

void capture_add(struct capture *capture, struct bytes bytes);
/* Its true size if it was cut; else 0. */
int64_t capture_size_if_cut(const struct capture *capture);
bool capture_is_flooded(const struct capture *capture);
/* What is kept. A character that the cut would split is left out. */
struct bytes capture_bytes(const struct capture *capture);
/* What has not been streamed yet, now counted as streamed. Until `last`, a split character is held back. */
struct bytes capture_take_unstreamed(struct capture *capture, bool last);
