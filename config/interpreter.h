/* Finding the Python that a profile names. */
#pragma once

#include "common/error.h"

/*
 * `name` is an interpreter or a virtual environment, seen from `folder`, or a command on PATH. Returns an
 * absolute path for the caller to free, or NULL. Links are kept: a virtual environment is known by them.
 */
char *config_find_python(const char *name, const char *folder, struct error *err);
