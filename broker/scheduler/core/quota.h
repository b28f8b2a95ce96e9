/* The quota of one tenant or user. */
#pragma once

#include "config/settings.h"

/* Start one as {0}. It counts what is spent, not what is left, so it stays right when the quota changes. */
struct spending {
    double tokens;
    double cpu_seconds;
    double audit_mib;
    double fetch_mib;
    int64_t jobs; /* under way */
    int64_t sessions;
    int64_t at_us;
};

/* What has just been used. */
struct charge {
    double cpu_seconds;
    int64_t audit_bytes;
    int64_t fetched_bytes;
};

/* Those that a running job may overdraw. */
enum budget {
    BUDGET_CPU = 1 << 0,
    BUDGET_AUDIT = 1 << 1,
    BUDGET_FETCH = 1 << 2
};

struct overrun {
    const char *limit; /* the setting's name; NULL when within the quota */
    double retry_after;
};

/* Whether one more job may start. It spends nothing, so several quotas can be asked first. */
struct overrun quota_check(const struct quota *quota, struct spending *spending, int64_t now_us);
/* A set of enum budget alone, for a job that has been counted already or for a fetch. */
struct overrun quota_check_budgets(const struct quota *quota, struct spending *spending, unsigned budgets,
                                   int64_t now_us);
bool quota_allows_session(const struct quota *quota, const struct spending *spending);
void quota_start_job(const struct quota *quota, struct spending *spending);
void quota_end_job(struct spending *spending);
void quota_charge(const struct quota *quota, struct spending *spending, struct charge charge, int64_t now_us);
/* True when forgetting `spending` would change nothing. */
bool quota_is_unspent(const struct quota *quota, struct spending *spending, int64_t now_us);
