/* Holding trials, in several enclosures at once. */
#pragma once

#include "replay/setup.h"

struct pool_options {
    const struct replay_setup *setup;
    size_t enclosures;
};

/*
 * Runs every pending way of every case, and stores the outcomes. Fails only when an enclosure or its service
 * cannot be started. `label` goes before the progress bar.
 */
int pool_run(const struct pool_options *options, struct case_list *cases, const char *label,
             struct error *err);
