/*
 * Moves the results of a tenant's pushed jobs from the audit store to its results socket. Each is marked as
 * handed over before it is sent, so a crash can skip one but never repeats one.
 */
#pragma once

#include "broker/scheduler/recorder.h"

enum {
    /* Enough to share commits. It is also the most that one crash can skip. */
    HANDOVER_WINDOW = 8
};

struct tenant;

struct claim {
    struct errand errand;
    struct tenant *tenant;
    int64_t search; /* the one that it was sent for */
};

/* Start one as {0}. */
struct handover {
    bool consumer_ready;
    int64_t known;    /* results that this process stored and has not claimed */
    int64_t search;   /* counts the reasons to think that there may be others */
    int64_t searched; /* the last of those that a claim found nothing for */
    int64_t search_at_us;
    int64_t unconfirmed; /* sent to the broker */
    struct claim claims[HANDOVER_WINDOW];
};

/* For the broker's `consumer` and `handed`. */
void handover_on_message(struct tenant *tenant, const struct message *message);
void handover_on_broker_lost(struct tenant *tenant);
/* The store may hold results that this process does not know of. */
void handover_search_all(struct scheduler *scheduler);
void handover_advance(struct tenant *tenant, int64_t now_us);
bool handover_is_busy(const struct tenant *tenant);
void handover_release(struct tenant *tenant);
