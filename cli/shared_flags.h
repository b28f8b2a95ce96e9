/* Entries for a table of struct flag, which several commands share. */
#pragma once

#include "cli/options.h"
#include "config/rule_sources.h"

/* clang-format off */
#define RULES_FLAG(rules)                                                                                    \
    {"rules", "PATH", "a rule file, folder or shipped pack; repeatable, and all apply", .value = (rules),    \
     FLAG_LIST(RULE_SOURCE_SEPARATOR)}
#define WAIVER_FLAGS(options)                                                                                \
    {"user", "NAME", "apply this user's waivers", .value = &(options)->user},                                \
    {"tenant", "NAME", "apply this tenant's waivers", .value = &(options)->tenant}
#define SANDBOX_FLAGS(options)                                                                               \
    {"config", "FILE", "the config file", .value = &(options)->config},                                      \
    {"python", "PATH", "the interpreter or virtual environment that runs jobs", .value = &(options)->python},\
    {"backend", "NAME", "the isolation (default: native)", .value = &(options)->backend},                    \
    {"image", "PATH", "the image, for a back end that needs one", .value = &(options)->image},               \
    {"workspace", NULL, "make the default profile a workspace, with a shell", .on = &(options)->workspace},  \
    {"emulate", NULL, "run the microvm back end without KVM", .on = &(options)->emulate}
#define PIPELINE_FLAGS(options)                                                                              \
    {"state", "DIR", "sockets, keys and audit log (default: the XDG state folder)",                          \
     .value = &(options)->state},                                                                            \
    SANDBOX_FLAGS(options),                                                                                  \
    RULES_FLAG(&(options)->rules),                                                                           \
    {"no-gate", NULL, "apply no rules; the sandbox and the audit log stay", .on = &(options)->no_gate}
#define CONNECTION_FLAGS(options)                                                                            \
    {"tenant", "NAME", "the tenant to act as (default: local, else the first)", .value = &(options)->tenant},\
    {"connect", "ENDPOINT", "use the service at this ipc:// or tcp:// address", .value = &(options)->connect},\
    {"key", "FILE", "this client's CURVE key file", .value = &(options)->key},                               \
    {"server-key", "KEY", "the service's public key, or a file with it", .value = &(options)->server_key}
/* clang-format on */
