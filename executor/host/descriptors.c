#include "executor/host/descriptors.h"

#include <sys/param.h>
#include <sys/resource.h>

enum {
    OWN_DESCRIPTORS = 48,
    /* At worst, each has a template of its own. */
    SESSION_DESCRIPTORS = SANDBOX_DESCRIPTORS + HELPER_DESCRIPTORS,
    JOB_DESCRIPTORS = SESSION_DESCRIPTORS + HELPER_DESCRIPTORS,
    /* As 1/N of the total. */
    JOBS_SHARE = 3,
    SPARES_SHARE = 6,
    MAX_FOR_SPARES = 1024,
};

int64_t descriptor_limit(void)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);
    return (int64_t)MIN(limit.rlim_cur, (rlim_t)INT32_MAX);
}

struct descriptor_budget descriptor_budget_of(int64_t limit, int64_t wanted_running)
{
    int64_t total = MAX(limit - OWN_DESCRIPTORS, JOBS_SHARE * JOB_DESCRIPTORS);
    int64_t running = MIN(wanted_running, total / JOBS_SHARE / JOB_DESCRIPTORS);
    int64_t rest = total - running * JOB_DESCRIPTORS - MIN(total / SPARES_SHARE, MAX_FOR_SPARES);

    return (struct descriptor_budget){total, running, rest / SESSION_DESCRIPTORS};
}
