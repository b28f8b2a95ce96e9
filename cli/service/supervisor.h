/*
 * The parent of the roles. It reads the config and the rules, hands each role its share, joins each to
 * the scheduler with a socket pair, and replaces any that dies or hangs. It never sees a job.
 */
#pragma once

#include "cli/pipeline_options.h"

struct supervisor_options {
    struct pipeline_options pipeline;
    bool private;       /* for one client: a socket of its own, and an end when stdin closes */
    const char *tenant; /* the one that a private pipeline serves; NULL for the usual one */
};

/* Prints the `ready` line, runs until it is told to stop, and returns the exit code. */
int supervisor_run(const struct supervisor_options *options);
