/* Running one case one way, inside a test namespace. */
#pragma once

#include "replay/trial/fixture.h"

/* The outcome: {result, detail, status, denials, missing, ms}. NULL if the trial could not be held. */
json_t *trial_run(struct fixture *fixture, const struct replay_case *tried, struct error *err);
