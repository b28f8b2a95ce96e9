/*
 * The environment that the runner starts with, on every back end, as a list of "NAME=value". Nothing secret
 * of the host's is in it.
 */
#pragma once

#include "common/json.h"
#include "config/settings.h"

/* With `online`, which may be NULL, it also has the variables of that profile's network. */
json_t *environment_new(const char *python, const struct profile *online, bool is_workspace);
/* What leads libraries, and a workspace's tools, to the proxy and the certificates. None without a network.
 */
void environment_add_network(json_t *environment, const struct profile *profile);
