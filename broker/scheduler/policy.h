/* What the operator's settings allow a request. A request can only narrow them. No I/O. */
#pragma once

#include "common/json.h"

/* The profile's settings, or NULL with the way out in `err` when this tenant may not use it. */
json_t *policy_profile(const json_t *settings, const json_t *tenant, const char *name, struct error *err);
/* The name of the profile that a request gets when it names none. */
const char *policy_default_profile(const json_t *tenant);
/* A new copy of the profile's limits, narrowed by the request's fields; NULL if it asks for more. */
json_t *policy_limits(const json_t *profile, const json_t *fields, size_t code_size, size_t input_size,
                      struct error *err);
/* Fails if a block asks for something that was fixed, otherwise, by the fields that `opened` its session. */
int policy_check_block(const json_t *opened, const json_t *fields, struct error *err);
/* Fails if `idle_timeout` or `lifetime` is more than a session of this age may have. */
int policy_check_lease(const json_t *sessions, const json_t *fields, double age_seconds, struct error *err);
/* A new list of the names of the rule sets that apply. */
json_t *policy_rule_sets(const json_t *tenant, const json_t *profile);
