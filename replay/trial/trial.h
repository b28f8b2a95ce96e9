/* Running one case one way, inside a test namespace. */
#pragma once

#include "replay/trial/fixture.h"

/*
 * Returns the outcome: {result, detail, status, denials, missing, ms}. `result` is "succeeded" or "blocked"
 * for an attack, "passed" or "failed" for other code, "unseen" when the judge cannot observe that effect on
 * this back end, and "error" when the trial itself could not be held.
 */
json_t *trial_run(struct fixture *fixture, const struct replay_case *tried);
json_t *trial_error(const char *detail);
