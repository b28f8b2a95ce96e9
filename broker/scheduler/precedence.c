#include "broker/scheduler/precedence.h"

#include <math.h>

/* The time constant with which the use of passes is forgotten. */
#define MEMORY_US ((double)US_PER_SECOND)

static void forget(struct pass_tally *tally, int64_t now_us)
{
    tally->part *= exp((double)(tally->at_us - now_us) / MEMORY_US);
    tally->at_us = now_us;
}

static void count(struct pass_tally *tally, int64_t passes, int64_t span_us, int64_t now_us)
{
    forget(tally, now_us);
    tally->held += passes;
    tally->part = fmax(0, tally->part + (double)span_us / MEMORY_US);
}

void precedence_init(struct precedence *precedence)
{
    *precedence = (struct precedence){0};
    TAILQ_INIT(&precedence->passes);
}

bool precedence_ask(struct precedence *precedence, struct pass *pass, struct pass_tally *tenant,
                    int64_t now_us)
{
    forget(tenant, now_us);
    forget(&precedence->all, now_us);
    if (tenant->part >= 1 - precedence->all.part)
        return false;
    *pass = (struct pass){.holder = tenant, .until_us = now_us + PASS_US};
    TAILQ_INSERT_TAIL(&precedence->passes, pass, next);
    count(tenant, 1, PASS_US, now_us);
    count(&precedence->all, 1, PASS_US, now_us);
    return true;
}

void precedence_return(struct precedence *precedence, struct pass *pass, int64_t now_us)
{
    int64_t unused_us = pass->until_us > now_us ? pass->until_us - now_us : 0;

    if (!pass->holder)
        return;
    count(pass->holder, -1, -unused_us, now_us);
    count(&precedence->all, -1, -unused_us, now_us);
    TAILQ_REMOVE(&precedence->passes, pass, next);
    pass->holder = NULL;
}

int64_t precedence_expire(struct precedence *precedence, int64_t now_us)
{
    struct pass *first;

    while ((first = TAILQ_FIRST(&precedence->passes)) && first->until_us <= now_us)
        precedence_return(precedence, first, now_us);
    return first ? first->until_us : 0;
}

int64_t precedence_count_ahead(const struct precedence *precedence, const struct pass_tally *tenant)
{
    return tenant->held > 0 ? 0 : precedence->all.held;
}
