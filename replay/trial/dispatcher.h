/* Holding trials, in several test namespaces at once. */
#pragma once

#include "replay/setup.h"

struct dispatch_options {
    const struct replay_setup *setup;
    size_t namespaces;
};

/*
 * Runs every pending way of every case, and stores the outcomes. Fails only when a test namespace or its
 * service cannot be started. `label` goes before the progress bar.
 */
int dispatch_trials(const struct dispatch_options *options, struct case_list *cases, const char *label,
                    struct error *err);
