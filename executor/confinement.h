/*
 * What the executor gives up. The package cache becomes its root, and all that it has of the file system.
 *
 * Landlock alone would not do: it lets a process name any folder with O_PATH. An executor that was taken over
 * could pass such a descriptor to a job, which could then reach the host's sockets.
 */
#pragma once

#include "config/settings.h"

/* Where the host allows no namespaces the root stays as it is, and `root_errno` says why. Else that is 0. */
int executor_confine(const char *state, int *root_errno, struct error *err);
/* Fails if it kept the host's root, and a profile has sandboxes that it could pass a descriptor to. */
int executor_check_root(const struct settings *settings, int root_errno, struct error *err);
