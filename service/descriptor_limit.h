/* RLIMIT_NOFILE, which every role inherits. */
#pragma once

#include "service/child.h"

/* Takes all that the hard limit allows. */
void descriptor_limit_raise(void);
/* Fails if these settings cannot work at all. Above that, each role keeps within what it has. */
int descriptor_limit_check(const struct settings *settings, enum pipeline_kind kind, struct error *err);
