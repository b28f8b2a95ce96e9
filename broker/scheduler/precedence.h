/*
 * Lets a quiet tenant's job go ahead of other tenants' backlogs. The next free slot is not enough for that: a
 * flood of short jobs keeps every core busy, and the job would wait for one at each of its stages.
 *
 * A job may get a pass, which lasts until it is answered or PASS_US is over. Meanwhile, tenants with a
 * backlog give way. A tenant gets passes for no larger a part of the time than is left free of all passes. So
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
    PASS_US = 20 * US_PER_MS
};

/* The passes of one tenant, or of all. Start one as {0}. */
struct pass_tally {
    int64_t held;
    double part; /* of recent time, with the passes that are held counted in full */
    int64_t at_us;
};

/* Start one as {0}. */
struct pass {
    TAILQ_ENTRY(pass) next;
    struct pass_tally *holder; /* NULL unless it is held */
    int64_t until_us;
};

struct precedence {
    TAILQ_HEAD(, pass) passes; /* the first to expire comes first */
    struct pass_tally all;
};

void precedence_init(struct precedence *precedence);
/* Grants the pass if the tenant's part allows, and says whether it did. */
bool precedence_ask(struct precedence *precedence, struct pass *pass, struct pass_tally *tenant,
                    int64_t now_us);
/* Accepts a pass that is not held. */
void precedence_return(struct precedence *precedence, struct pass *pass, int64_t now_us);
/* Takes back the passes whose time is over. Returns when the next one's is, or 0 if none is held. */
int64_t precedence_expire(struct precedence *precedence, int64_t now_us);
/* How many passes go ahead of this tenant's backlog. None while it holds one itself. */
int64_t precedence_count_ahead(const struct precedence *precedence, const struct pass_tally *tenant);
