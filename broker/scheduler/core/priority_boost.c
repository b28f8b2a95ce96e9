#include "broker/scheduler/core/priority_boost.h"

#include <math.h>

/* The time constant with which the use of boosts is forgotten. */
#define MEMORY_US ((double)US_PER_SECOND)

static void forget(struct boost_tally *tally, int64_t now_us)
{
    tally->part *= exp((double)(tally->at_us - now_us) / MEMORY_US);
    tally->at_us = now_us;
}

static void count(struct boost_tally *tally, int64_t boosts, int64_t span_us, int64_t now_us)
{
    forget(tally, now_us);
    tally->held += boosts;
    tally->part = fmax(0, tally->part + (double)span_us / MEMORY_US);
}

void boosts_init(struct boosts *boosts)
{
    *boosts = (struct boosts){0};
    TAILQ_INIT(&boosts->held);
}

bool boost_ask(struct boosts *boosts, struct boost *boost, struct boost_tally *tenant, int64_t now_us)
{
    forget(tenant, now_us);
    forget(&boosts->all, now_us);
    if (tenant->part >= 1 - boosts->all.part)
        return false;
    *boost = (struct boost){.holder = tenant, .until_us = now_us + BOOST_US};
    TAILQ_INSERT_TAIL(&boosts->held, boost, next);
    count(tenant, 1, BOOST_US, now_us);
    count(&boosts->all, 1, BOOST_US, now_us);
    return true;
}

void boost_return(struct boosts *boosts, struct boost *boost, int64_t now_us)
{
    int64_t unused_us = boost->until_us > now_us ? boost->until_us - now_us : 0;

    if (!boost->holder)
        return;
    count(boost->holder, -1, -unused_us, now_us);
    count(&boosts->all, -1, -unused_us, now_us);
    TAILQ_REMOVE(&boosts->held, boost, next);
    boost->holder = NULL;
}

int64_t boosts_expire(struct boosts *boosts, int64_t now_us)
{
    struct boost *first;

    while ((first = TAILQ_FIRST(&boosts->held)) && first->until_us <= now_us)
        boost_return(boosts, first, now_us);
    return first ? first->until_us : 0;
}

int64_t boosts_count_ahead(const struct boosts *boosts, const struct boost_tally *tenant)
{
    return tenant->held > 0 ? 0 : boosts->all.held;
}
