/* The flags that choose a pipeline. `serve` takes them, and so does each command that can start its own. */
#pragma once

#include "cli/options.h"

/* Each is NULL or false unless given. They override the config file. */
struct pipeline_options {
    const char *state;
    const char *config;
    const char *rules;
    const char *python;
    const char *backend;
    const char *image;
    const char *slots;
    bool emulate;
    bool no_gate;
};

/* Entries for a table of struct flag. */
/* clang-format off */
#define SANDBOX_FLAGS(options)                                                                               \
    {"config", "FILE", "the config file", .value = &(options)->config},                                      \
    {"python", "PATH", "the interpreter or virtual environment that runs jobs", .value = &(options)->python},\
    {"backend", "NAME", "the isolation (default: native)", .value = &(options)->backend},                    \
    {"image", "PATH", "the image, for a back end that needs one", .value = &(options)->image},               \
    {"emulate", NULL, "run microVMs without KVM", .on = &(options)->emulate}
#define PIPELINE_FLAGS(options)                                                                              \
    {"state", "DIR", "sockets, keys and audit log (default: the XDG state folder)",                          \
     .value = &(options)->state},                                                                            \
    SANDBOX_FLAGS(options),                                                                                  \
    {"rules", "PATH", "a rule file, folder or shipped pack", .value = &(options)->rules},                    \
    {"no-gate", NULL, "apply no rules; the sandbox and the audit log stay", .on = &(options)->no_gate}
/* clang-format on */
