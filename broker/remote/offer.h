/* Which of a worker's profiles a service may use: those that would treat a job as its own profile would. */
#pragma once

#include "common/json.h"

/* Fails, naming the setting, if `theirs` differs from `ours` in more than where things are on its host. */
int offer_check(json_t *ours, json_t *theirs, struct error *err);
