/* A progress bar on stderr, when that is a terminal. */
#pragma once

#include "common/base.h"

struct progress {
    const char *label;
    size_t total;
    size_t done;
    int64_t drawn_us;
};

void progress_advance(struct progress *progress);
/* Leaves the line empty. */
void progress_finish(struct progress *progress);
