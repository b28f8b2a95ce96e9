/*
 * How the judge sees into a virtual machine, whatever its monitor.
 *
 * Replay boots a copy of the image, whose first process is observer.c. The judge's question is the name of
 * the mark file, which arrives before the job's code. The observer answers in one page of its own memory, and
 * the judge reads that page from the monitor's process. So the machine has no more devices or channels than
 * in service, and nothing is written into it.
 *
 * A job cannot take the question back, since the kernel has queued it already. It cannot imitate the page,
 * which starts with a key that only the guest's root can read.
 */
#pragma once

#include <limits.h>

#include "common/base.h"

/* In the initial RAM disk. */
#define OBSERVER_KEY_FILE "/observer-key"
#define OBSERVER_REAL_INIT "/real" /* as long as "/init", which is renamed in place */

/* A question is MARK_FILE_PREFIX, digits, a dot, an enum scan_measure, a dot, and its text in hexadecimal. */
#define MARK_FILE_PREFIX ".replay-"

enum {
    OBSERVER_KEY_SIZE = 32,
    GUEST_PAGE_SIZE = 4096
};

struct observer_page {
    unsigned char key[OBSERVER_KEY_SIZE];
    char question[NAME_MAX + 1];
    int64_t looks;     /* how many it has taken */
    int64_t processes; /* at the last one */
    int64_t peak;      /* of the measure */
};
