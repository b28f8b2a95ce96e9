/*
 * The parent of the roles. It hands each role its share of the settings, joins each to the dispatcher with a
 * socket pair, and replaces any that dies or hangs. The dispatcher is the scheduler or, in a worker, the
 * uplink. The supervisor never sees a job.
 */
#pragma once

#include "service/running_settings.h"

/*
 * Takes over the process, which may first start again with the command's arguments in a cgroup of its own.
 * Prints the `ready` line, runs until it is told to stop, and returns the exit code.
 */
int supervisor_run(const struct service_options *options, int argc, char **argv);
