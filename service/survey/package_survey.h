/* What the host knows about a profile's packages: where its pip would go, and what the lock file pins. */
#pragma once

#include "config/settings.h"

/*
 * Fills in the survey's `packages` and `installer`. Runs the profile's interpreter on the host, on the
 * operator's files alone, and waits for it. Returns what the survey borrows from; NULL on failure.
 */
json_t *package_survey(const struct profile *profile, struct survey *survey, struct arena *memory,
                       struct error *err);
