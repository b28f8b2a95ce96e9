/*
 * A `rules` setting names one rule set, which may have several sources: files, folders or shipped packs. It
 * is one string with a line for each, so that it can be a key, a flag's value and a value in a config file.
 */
#pragma once

#include "protocol/field.h"

#define RULE_SOURCE_SEPARATOR '\n'

/* NULL gives the default pack. */
struct texts rule_sources_split(const char *rules, struct arena *arena);
/* The caller frees the result. */
char *rule_sources_join(struct texts sources);
