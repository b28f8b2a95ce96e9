/*
 * Lets a quiet tenant's job go ahead of other tenants' backlogs. The next free slot is not enough for that: a
 * flood of short jobs keeps every core busy, and the job would wait for one at each of its stages.
 *
 * A job may get a boost, which lasts until it is answered or BOOST_US is over. Meanwhile, tenants with a
 * backlog give way. A tenant gets boosts for no larger a part of the time than is left free of all boosts. So
 * one tenant can take half of the time, and n can take n/(n+1). At steady rates, one that asks for less gets
 * it.
 *
 * No I/O: the time is an argument.
 */
#pragma once

#include <sys/queue.h>

#include "common/base.h"
#include "common/clock.h"

enum {
    /* Several times what a short job takes. A longer job gains little from more. */
    BOOST_US = 20 * US_PER_MS
};

/* The boosts of one tenant, or of all. Start one as {0}. */
struct boost_tally {
    int64_t held;
    double part; /* of recent time, with the boosts that are held counted in full */
    int64_t at_us;
};

/* Start one as {0}. */
struct boost {
    TAILQ_ENTRY(boost) next;
    struct boost_tally *holder; /* NULL unless it is held */
    int64_t until_us;
};

struct boosts {
    TAILQ_HEAD(, boost) held; /* the first to expire comes first */
    struct boost_tally all;
};

void boosts_init(struct boosts *boosts);
/* Grants the boost if the tenant's part allows, and says whether it did. */
bool boost_ask(struct boosts *boosts, struct boost *boost, struct boost_tally *tenant, int64_t now_us);
/* Accepts a boost that is not held. */
void boost_return(struct boosts *boosts, struct boost *boost, int64_t now_us);
/* Takes back the boosts whose time is over. Returns when the next one's is, or 0 if none is held. */
int64_t boosts_expire(struct boosts *boosts, int64_t now_us);
/* How many boosts go ahead of this tenant's backlog. None while it holds one itself. */
int64_t boosts_count_ahead(const struct boosts *boosts, const struct boost_tally *tenant);
