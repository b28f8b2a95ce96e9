/* Giving up capabilities, and root, for good. */
#pragma once

#include <sys/types.h>

#include "common/error.h"

/* Empties every capability set of this thread and sets no_new_privs, so that no exec brings one back. */
int privileges_drop(struct error *err);
/*
 * The same, after becoming `user`, with that number as the only group. With 0 the user stays as it is. The
 * parent's death signal stays in force.
 */
int privileges_become(uid_t user, struct error *err);
