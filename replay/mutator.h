/* Running data/mutate.py, which parses attacks with CPython. It does so in a test namespace, and only reads.
 */
#pragma once

#include "replay/setup.h"

/*
 * `request` is as mutate.py describes it. Returns the whole fields of each mutant, or NULL. Of these the
 * script chooses only `id`, `origin`, `rewrites` and `code`.
 */
json_t *mutator_run(const struct replay_setup *setup, const json_t *request, struct error *err);
