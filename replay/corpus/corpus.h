/* Gathering cases from files and folders. */
#pragma once

#include "replay/corpus/case.h"

/*
 * With no paths, loads the shipped corpus. `only` is NULL, or comma-separated globs for the ids and
 * categories to keep. Fails when nothing is left, or when two case files use one id.
 */
int corpus_load(struct case_list *list, char *const *paths, size_t path_count, const char *only,
                struct error *err);
