/* Running one case one way, inside an enclosure. */
#pragma once

#include "replay/fixture.h"

/*
 * Returns the outcome: {result, detail, status, denials, missing, ms}. `result` is "succeeded" or "blocked"
 * for an attack, "passed" or "failed" for other code, "unseen" when the judge cannot observe that effect on
 * this back end, and "error" when the trial itself could not be held.
 */
json_t *trial_run(struct scene *scene, const struct replay_case *tried);
json_t *trial_error(const char *detail);
