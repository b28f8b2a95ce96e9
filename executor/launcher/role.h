/*
 * The `launcher` role: besides `serve`, the only process that keeps the service's privileges. It makes
 * cgroups, namespaces, roots and uid maps, and is the parent of every zygote, runtime and proxy, which all
 * die with it. It reads the settings from `serve` and the requests of requests.h from the executor, and
 * nothing else: never code, output or a key. It keeps no descriptor that a sandbox can write to.
 */
#pragma once

#include "protocol/role.h"

extern const struct role_type launcher_role;
