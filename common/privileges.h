/* Giving up capabilities for good. */
#pragma once

#include "common/error.h"

/* Empties every capability set of this thread and sets no_new_privs, so that no exec brings one back. */
int privileges_drop(struct error *err);
