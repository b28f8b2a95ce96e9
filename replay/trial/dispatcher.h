/* Running trials, in several test namespaces at once. */
#pragma once

#include "replay/setup.h"

/*
 * Runs every pending way of every case, and stores the outcomes. Fails only when a test namespace or its
 * service cannot be started. `label` goes before the progress bar.
 */
int dispatch_trials(const struct replay_setup *setup, struct case_list *cases, const char *label,
                    struct error *err);
