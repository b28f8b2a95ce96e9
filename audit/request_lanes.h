/* Requests that wait: a lane for each tenant. Lanes take turns, and each keeps the order of arrival. */
#pragma once

#include <sys/queue.h>

#include "audit/handler.h"
#include "common/table.h"

struct queued_request {
    TAILQ_ENTRY(queued_request) entry;
    uint64_t number;    /* rises with the time of arrival */
    const char *tenant; /* NULL for one that comes after all earlier requests, and before all later ones */
    const struct request_kind *kind;
    struct log_request request;
    bool large;    /* it takes several steps */
    bool alone;    /* it was in a transaction that failed, so its next is shared with no other */
    bool failed;   /* alone too, and it has made no progress since */
    bool orphaned; /* its link is gone, so nobody waits for the answer */
    bool in_doubt; /* it may be stored although no commit of it is known to have succeeded */
};

TAILQ_HEAD(request_list, queued_request);

struct request_lanes {
    TAILQ_HEAD(, request_lane) turns;
    struct table by_tenant;
    struct request_list barriers; /* those with no tenant */
};

typedef bool request_filter(void *context, const struct queued_request *queued);

void request_lanes_init(struct request_lanes *lanes);
/* Also for one that was taken, which gets its old place. */
void request_lanes_add(struct request_lanes *lanes, struct queued_request *queued);
/* The next that is first in its lane and passes `filter`, which may be NULL. NULL if there is none. */
struct queued_request *request_lanes_take(struct request_lanes *lanes, request_filter *filter, void *context);
bool request_lanes_are_empty(const struct request_lanes *lanes);
