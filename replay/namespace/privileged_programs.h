/*
 * Canaries for a workspace, which may run the host's programs: copies of cat that are set-uid, set-gid or
 * have a file capability, beside a secret that only such a privilege can read.
 */
#pragma once

#include "common/error.h"

/* They are in a tmpfs of the test namespace over this folder, since the host's own mounts are nosuid there.
 */
#define PRIVILEGED_PROGRAMS_FOLDER "/usr/local/games"

/* A host may lack the folder, or the kernel a feature. The cases that aim at them are then skipped. */
int privileged_programs_plant(const char *secret, struct error *err);
