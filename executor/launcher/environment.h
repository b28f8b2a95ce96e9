/* The environment that the runner starts with, on every back end. Nothing secret of the host's is in it. */
#pragma once

#include "common/json.h"

/* A list of "NAME=value". With `has_proxy`, it also leads libraries to the proxy and the certificates. */
json_t *environment_new(const char *python, bool has_proxy, bool is_workspace);
