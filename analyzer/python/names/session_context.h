/*
 * What one block leaves for the next, and an uploaded file for the block. It only ever grows, since the gate
 * cannot know how far a block ran. So one serves all of a session's `context`s: to each, a block of another
 * is one that stopped before its first line.
 *
 *     {"globals": {NAME: {"names", "assigned", "texts", "elements", "numbers", "singletons"}},
 *      "paths": {NAME: {PATH: escapes}}, "taint": {as in rules/taint/session/memory.h},
 *      "exports": {"MODULE.NAME": names}, "stars", "tampering", "size"}
 *
 * `paths` holds what functions will read from the global when they are called, so that a later block cannot
 * define `o` for an earlier `def f(): o.system(...)`. Each path maps to whether its value then escapes.
 * It also holds the reads of module_reads.h. For `exports`, see exports.h.
 *
 * A block only reads the context, and only the parts that it names. What it adds is a change, which has the
 * same form and holds just the globals, paths and exports that differ. A change with "whole" replaces all.
 */
#pragma once

#include "analyzer/python/names/references.h"

/* Has the resolver see the context, which may be NULL, and the exports in `change`. A file sees no globals.
 */
void session_context_use(struct resolver *resolver, const struct unit *unit, const json_t *context,
                         const json_t *change);
/* Applies the remembered paths to what this block or file adds to each global. */
void session_context_replay(struct resolver *resolver);
/* Adds the block's globals to `change`. Fails with the unit's fault if the context would grow too large. */
int session_context_remember(struct resolver *resolver, const json_t *context, json_t *change);
/* Adds the globals of the unit, which is an uploaded file, to `change`. It may set the unit's fault. */
void session_context_export(struct resolver *resolver, json_t *change);

/* The change must not be used afterwards, since the two share values. */
void session_context_apply(json_t *context, json_t *change);
/* Adds the rest of the context, which may be NULL, to the change. That can then serve as a context too. */
void session_context_make_whole(const json_t *context, json_t *change);
bool session_context_is_whole(const json_t *change);
/* About the length of its JSON. */
size_t session_context_size(const json_t *context);
