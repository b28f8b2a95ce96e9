/* Which of a worker's profiles a service may use: those that would treat a job as its own profile would. */
#pragma once

#include "config/settings.h"

/* Fails, naming the setting, if `theirs` differs from `ours` in more than where things are on its host. */
int offer_check(const struct profile *ours, json_t *theirs, struct error *err);
