/* A whole replay: loads the cases, has them tried in test namespaces, and writes the reports. */
#pragma once

#include "replay/report/outputs.h"
#include "replay/setup.h"

/* The flags of docs/replay.md, as they were typed. NULL when not given. */
struct replay_options {
    struct setup_options setup;
    struct output_options outputs;
    const char *only;
    const char *layers;
    const char *mutate;
    const char *seed;
    const char *baseline;
    const char *jobs;
};

/* Returns the command's exit code, having said on stderr why it could not run. */
int replay_run(const struct replay_options *flags, char *const *paths, size_t path_count);
