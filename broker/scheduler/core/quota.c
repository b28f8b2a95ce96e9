#include "broker/scheduler/core/quota.h"

#include <math.h>

#include "common/clock.h"

/* Nothing tells when a job will end. */
#define CONCURRENCY_RETRY_SECONDS 0.1
#define LEAST_RETRY_SECONDS 0.001

static void refill(const struct quota *quota, struct spending *spending, int64_t now_us)
{
    double elapsed = (double)(now_us - spending->at_us) / US_PER_SECOND;

    spending->at_us = now_us;
    spending->tokens = quota->rate > 0 ? fmax(0, spending->tokens - elapsed * quota->rate) : 0;
    if (quota->cpu_seconds > 0)
        spending->cpu_seconds =
            fmax(0, spending->cpu_seconds - elapsed * quota->cpu_seconds / quota->cpu_window);
    else
        spending->cpu_seconds = 0;
}

struct overrun quota_check_cpu(const struct quota *quota, struct spending *spending, int64_t now_us)
{
    refill(quota, spending, now_us);

    double excess = spending->cpu_seconds - quota->cpu_seconds;
    if (excess <= 0)
        return (struct overrun){0};
    return (struct overrun){"cpu_seconds",
                            excess * quota->cpu_window / quota->cpu_seconds + LEAST_RETRY_SECONDS};
}

struct overrun quota_check(const struct quota *quota, struct spending *spending, int64_t now_us)
{
    struct overrun worst = quota_check_cpu(quota, spending, now_us);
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

void quota_charge_cpu(const struct quota *quota, struct spending *spending, double seconds, int64_t now_us)
{
    refill(quota, spending, now_us);
    spending->cpu_seconds += seconds;
}

bool quota_is_unspent(const struct quota *quota, struct spending *spending, int64_t now_us)
{
    refill(quota, spending, now_us);
    return spending->jobs == 0 && spending->tokens == 0 && spending->cpu_seconds == 0;
}
