/*
 * What one block leaves for the next, and an uploaded file for the block. It only ever grows, since the gate
 * cannot know how far a block ran.
 *
 *     {"globals": {NAME: {"names", "assigned", "texts", "elements", "paths"}}, "stars", "exports"}
 *
 * `paths` holds what functions will read from the global when they are called, so that a later block cannot
 * define `o` for an earlier `def f(): o.system(...)`. Each path maps to whether its value then escapes.
 */
#pragma once

#include "analyzer/python/names/references.h"

/* Applies the remembered paths to what this block adds to each global. */
void session_context_replay(struct resolver *resolver);
/* Adds the block's globals to `context`. Fails with the unit's fault if that grows too large. */
int session_context_remember(struct resolver *resolver, json_t *context);
/* Adds the globals of the unit, which is an uploaded file, to `exports`. */
void session_context_export(struct resolver *resolver, json_t *exports);
