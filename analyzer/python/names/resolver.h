/* Works out what the code refers to, and reports each such thing. It knows nothing of rules. */
#pragma once

#include "analyzer/python/names/references.h"

/* Adds the functions that the resolver itself must not lose track of. */
void resolver_watch(struct globs *watched, struct arena *arena);
/* Fails with the unit's fault. */
int resolver_run(struct resolver *resolver, struct unit *unit);
