/* Whether a profile's back end can run on this host at all. */
#pragma once

#include "config/settings.h"

/* Fills in the survey's `python` and `runtime`. The error says what to install or change. */
int backend_survey(const struct profile *profile, struct survey *survey, struct arena *memory,
                   struct error *err);
/* Whether it can give the profile's `network` and `packages`, if there are any. */
int backend_check_network(const struct profile *profile, struct error *err);
