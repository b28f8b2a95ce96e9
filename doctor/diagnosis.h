/* Which protections a profile gets on this host, and how to get the others. */
#pragma once

#include "config/pipeline_options.h"

/* Prints the findings and returns the command's exit code. `name` is the profile's, or NULL for the usual
 * one. */
int doctor_run(const struct pipeline_options *options, const char *name, bool as_json);
