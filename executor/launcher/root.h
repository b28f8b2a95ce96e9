/* Builds a zygote's root and moves into it. Runs in the new process, as pid 1 of its new namespaces. */
#pragma once

#include "executor/launcher/root_plan.h"

#define BUILD_DIR "/dev" /* any folder that exists: it is covered only in the child's mount namespace */

/*
 * Takes hold of the host's paths as the service's user, then becomes root of its user namespace, which on
 * the host is a user that owns nothing. Afterwards nothing else of the host's files is in reach.
 */
int root_enter(const struct root_plan *plan, struct error *err);
/* The first half of that: covers `folder` with the root, still writable, and makes it the working folder. */
int root_build(const struct root_plan *plan, const char *folder, struct error *err);
