/* How the executor divides the descriptors that RLIMIT_NOFILE gives it. The launcher needs fewer of each. */
#pragma once

#include "common/base.h"

enum {
    /* Its streams, its cgroup's counters, its packages, and a thread that works for it. */
    SANDBOX_DESCRIPTORS = 12,
    HELPER_DESCRIPTORS = 4, /* a template or a proxy */
};

/* Sessions get only what is left when every job and some spare sandboxes have theirs. */
struct descriptor_budget {
    int64_t total; /* for sandboxes and their helpers */
    int64_t max_running;
    int64_t max_sessions;
};

/* The soft limit. Ask before confinement. */
int64_t descriptor_limit(void);
struct descriptor_budget descriptor_budget_of(int64_t limit, int64_t wanted_running);
