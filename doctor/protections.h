/* Finds out which protections hold, by running a probe job for each through a real pipeline. */
#pragma once

#include "clients/c/client.h"

/*
 * Returns [{name, purpose, on, fix}], where `fix` is a topic of advice.h or null; NULL when a probe could not
 * run. `canary` is a host file that no job should see.
 */
json_t *protections_probe(struct client *client, const json_t *profile, const char *canary,
                          struct error *err);
