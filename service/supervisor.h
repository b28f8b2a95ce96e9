/*
 * The parent of the roles. It reads the config and the rules, hands each role its share, joins each to the
 * hub with a socket pair, and replaces any that dies or hangs. The hub is the scheduler or, in a worker, the
 * uplink. It never sees a job.
 */
#pragma once

#include "common/json.h"
#include "config/pipeline_options.h"

enum pipeline_kind {
    PIPELINE_SERVICE = 1 << 0,
    PIPELINE_PRIVATE = 1 << 1, /* for one client: a socket of its own, and an end when stdin closes */
    PIPELINE_WORKER = 1 << 2,
};

struct supervisor_options {
    struct pipeline_options pipeline;
    enum pipeline_kind kind;
    const char *tenant; /* the one that a private pipeline serves; NULL for the usual one */
    json_t *uplink;     /* a worker's {connect, name, public, secret, server} */
};

/*
 * Takes over the process, which may first start again with the command's arguments in a cgroup of its own.
 * Prints the `ready` line, runs until it is told to stop, and returns the exit code.
 */
int supervisor_run(const struct supervisor_options *options, int argc, char **argv);
