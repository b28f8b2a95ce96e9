/* The settings that the roles run with. */
#pragma once

#include "config/settings.h"

/* Loads each rule set that the settings name, unless the gate is off. */
int service_load_rules(struct settings *settings, struct error *err);
