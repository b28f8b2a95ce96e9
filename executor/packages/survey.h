/* What the host knows about a profile's packages: where its pip would go, and what the lock file pins. */
#pragma once

#include "common/json.h"

/*
 * Runs the profile's interpreter on the host, on the operator's files alone, and waits for it. Returns
 * {index, hosts, ca_file, pip_wheel, python, locked}, as runner/survey_packages.py describes; NULL on
 * failure.
 */
json_t *survey_take(const json_t *profile, struct error *err);
