/* The flags that choose a pipeline. `serve` takes them, and so does each command that can start its own. */
#pragma once

#include <stdbool.h>

/* Each is NULL or false unless given. They override the config file. */
struct pipeline_options {
    const char *state;
    const char *config;
    const char *rules; /* see rule_sources.h */
    const char *python;
    const char *backend;
    const char *image;
    const char *slots;
    const char *http; /* only `serve` takes it */
    bool emulate;
    bool workspace;
    bool no_gate;
};
