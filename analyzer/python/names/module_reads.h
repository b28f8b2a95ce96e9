/*
 * What code reads from modules, kept so that a file which is uploaded later cannot define `tools` for an
 * earlier `helper.tools.system(...)`. It is part of a context's `paths`: {"MODULE.": {"GLOBAL.PATH":
 * escapes}}.
 */
#pragma once

#include "analyzer/python/names/references.h"

/* Whether this key of `paths` is a module's, rather than a global's. */
bool module_reads_has_key(const char *key);
/* Adds to `paths` what `known`, which may be NULL, lacks: all of a file's reads, or those of a block's
 * functions. */
void module_reads_collect(struct resolver *resolver, const json_t *known, json_t *paths);
/* The unit is an uploaded file. Applies to its globals the reads in `paths`, which may be NULL. */
void module_reads_replay(struct resolver *resolver, const json_t *paths);
