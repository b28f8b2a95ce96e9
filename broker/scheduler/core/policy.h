/* What the operator's settings allow a request. A request can only narrow them. */
#pragma once

#include "broker/scheduler/core/session.h"

/* NULL, with the way out in `err`, when this tenant may not use the profile. */
const struct profile *policy_profile(const struct tenant *tenant, const char *name, struct error *err);
/* Whether a reload has left it, and of the same kind: what was judged for one kind must not run in the other.
 */
bool policy_keeps_profile(const struct tenant *tenant, const char *name, bool is_workspace);
/* The name of the profile that a request gets when it names none. */
const char *policy_default_profile(const struct tenant *tenant);

/* The profile's limits, narrowed by the request. Fails if it asks for more. */
int policy_limits(const struct profile *profile, const struct request *request, struct limits *out,
                  struct error *err);
/* Fails if the request needs a workspace and the profile is none, or would get round a workspace's gate. */
int policy_check_workspace(const struct profile *profile, const struct request *request, struct error *err);
/* Fails if a block asks for something that was fixed, otherwise, by the request that `opened` its session. */
int policy_check_block(const struct request *opened, const struct request *request, struct error *err);
/* Fails if the request cannot have its `context`. `session` may be NULL. */
int policy_check_context(const struct session *session, const struct request *request, struct error *err);
/* Fails if `idle_timeout` or `lifetime` is more than a session of this age may have. */
int policy_check_lifetime(const struct session_limits *limits, const struct request *request,
                          double age_seconds, struct error *err);
