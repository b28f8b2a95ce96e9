/* The environment that the runner starts with, on every back end. Nothing secret of the host's is in it. */
#pragma once

#include "common/base.h"

/* NULL-ended "NAME=value" strings, for an interpreter at `python`. */
char **environment_new(const char *python);
/* Adds what leads libraries to the proxy and the certificates. Takes over `environment`. */
char **environment_add_proxy(char **environment);
void environment_delete(char **environment);
