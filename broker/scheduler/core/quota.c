#include "broker/scheduler/core/quota.h"

#include <math.h>

#include "common/clock.h"

/* Nothing tells when a job will end. */
#define CONCURRENCY_RETRY_SECONDS 0.1
#define LEAST_RETRY_SECONDS 0.001

/* With a rate of 0 there is no limit, and nothing is owed. */
static double pay_back(double spent, double rate, double seconds)
{
    return rate > 0 ? fmax(0, spent - seconds * rate) : 0;
}

static double rate_of(double amount, double window)
{
    return amount > 0 ? amount / window : 0;
}

static void refill(const struct quota *quota, struct spending *spending, int64_t now_us)
{
    double elapsed = (double)(now_us - spending->at_us) / US_PER_SECOND;

    spending->at_us = now_us;
    spending->tokens = pay_back(spending->tokens, quota->rate, elapsed);
    spending->cpu_seconds =
        pay_back(spending->cpu_seconds, rate_of(quota->cpu_seconds, quota->cpu_window), elapsed);
    spending->audit_mib =
        pay_back(spending->audit_mib, rate_of(quota->audit_mib, quota->audit_window), elapsed);
    spending->fetch_mib = pay_back(spending->fetch_mib, quota->fetch_mib, elapsed);
}

struct overrun quota_check_budgets(const struct quota *quota, struct spending *spending, unsigned budgets,
                                   int64_t now_us)
{
    refill(quota, spending, now_us);

    const struct {
        enum budget budget;
        const char *name;
        double spent, amount, window;
    } rows[] = {
        {BUDGET_CPU, "cpu_seconds", spending->cpu_seconds, quota->cpu_seconds, quota->cpu_window},
        {BUDGET_AUDIT, "audit_mib", spending->audit_mib, quota->audit_mib, quota->audit_window},
        {BUDGET_FETCH, "fetch_mib", spending->fetch_mib, quota->fetch_mib, 1},
    };
    struct overrun worst = {0};

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        double excess = rows[i].spent - rows[i].amount;
        double wait = excess > 0 ? excess * rows[i].window / rows[i].amount + LEAST_RETRY_SECONDS : 0;

        if (budgets & rows[i].budget && wait > worst.retry_after)
            worst = (struct overrun){rows[i].name, wait};
    }
    return worst;
}

bool quota_allows_session(const struct quota *quota, const struct spending *spending)
{
    return quota->sessions == 0 || spending->sessions < quota->sessions;
}

struct overrun quota_check(const struct quota *quota, struct spending *spending, int64_t now_us)
{
    struct overrun worst = quota_check_budgets(quota, spending, BUDGET_CPU | BUDGET_AUDIT, now_us);
    double burst = quota->burst > 0 ? (double)quota->burst : ceil(quota->rate);
    double rate_wait = quota->rate > 0 ? (spending->tokens + 1 - burst) / quota->rate : 0;

    if (rate_wait > worst.retry_after)
        worst = (struct overrun){"rate", rate_wait};
    if (!worst.limit && quota->concurrency > 0 && spending->jobs >= quota->concurrency)
        worst = (struct overrun){"concurrency", CONCURRENCY_RETRY_SECONDS};
    return worst;
}

void quota_start_job(const struct quota *quota, struct spending *spending)
{
    spending->tokens += quota->rate > 0;
    spending->jobs++;
}

void quota_end_job(struct spending *spending)
{
    spending->jobs--;
}

void quota_charge(const struct quota *quota, struct spending *spending, struct charge charge, int64_t now_us)
{
    refill(quota, spending, now_us);
    spending->cpu_seconds += charge.cpu_seconds;
    spending->audit_mib += (double)charge.audit_bytes / MIB;
    spending->fetch_mib += (double)charge.fetched_bytes / MIB;
}

bool quota_is_unspent(const struct quota *quota, struct spending *spending, int64_t now_us)
{
    refill(quota, spending, now_us);
    return spending->jobs == 0 && spending->sessions == 0 && spending->tokens == 0 &&
           spending->cpu_seconds == 0 && spending->audit_mib == 0 && spending->fetch_mib == 0;
}
