/* The rate, concurrency and CPU limits of one tenant or user. */
#pragma once

#include "config/settings.h"

/* Start one as {0}. It counts what is spent, not what is left, so it stays right when the quota changes. */
struct spending {
    double tokens;
    double cpu_seconds;
    int64_t jobs; /* under way */
    int64_t at_us;
};

struct overrun {
    const char *limit; /* the setting's name; NULL when within the quota */
    double retry_after;
};

/* Whether one more job may start. It spends nothing, so several quotas can be asked first. */
struct overrun quota_check(const struct quota *quota, struct spending *spending, int64_t now_us);
/* The CPU budget alone, for a job that has been counted already. */
struct overrun quota_check_cpu(const struct quota *quota, struct spending *spending, int64_t now_us);
void quota_start_job(const struct quota *quota, struct spending *spending);
void quota_end_job(struct spending *spending);
void quota_charge_cpu(const struct quota *quota, struct spending *spending, double seconds, int64_t now_us);
/* True when forgetting `spending` would change nothing. */
bool quota_is_unspent(const struct quota *quota, struct spending *spending, int64_t now_us);
