#include "audit/request_lanes.h"

#include <stdlib.h>

/* It exists only while it has requests. */
struct request_lane {
    TAILQ_ENTRY(request_lane) entry;
    struct request_list requests;
};

void request_lanes_init(struct request_lanes *lanes)
{
    *lanes = (struct request_lanes){0};
    TAILQ_INIT(&lanes->turns);
    TAILQ_INIT(&lanes->barriers);
}

static struct request_list *list_of(struct request_lanes *lanes, const char *tenant)
{
    if (!tenant)
        return &lanes->barriers;

    struct request_lane *lane = table_get(&lanes->by_tenant, bytes_of(tenant));
    if (!lane) {
        lane = xmalloc(sizeof(*lane));
        TAILQ_INIT(&lane->requests);
        TAILQ_INSERT_TAIL(&lanes->turns, lane, entry);
        table_put(&lanes->by_tenant, bytes_of(tenant), lane);
    }
    return &lane->requests;
}

void request_lanes_add(struct request_lanes *lanes, struct queued_request *queued)
{
    struct request_list *requests = list_of(lanes, queued->tenant);
    struct queued_request *later = TAILQ_FIRST(requests);

    if (!later || TAILQ_LAST(requests, request_list)->number < queued->number) {
        TAILQ_INSERT_TAIL(requests, queued, entry);
        return;
    }
    while (later->number < queued->number)
        later = TAILQ_NEXT(later, entry);
    TAILQ_INSERT_BEFORE(later, queued, entry);
}

static struct queued_request *take_turn(struct request_lanes *lanes, struct request_lane *lane)
{
    struct queued_request *first = TAILQ_FIRST(&lane->requests);

    TAILQ_REMOVE(&lane->requests, first, entry);
    TAILQ_REMOVE(&lanes->turns, lane, entry);
    if (TAILQ_EMPTY(&lane->requests)) {
        table_remove(&lanes->by_tenant, bytes_of(first->tenant));
        free(lane);
    } else {
        TAILQ_INSERT_TAIL(&lanes->turns, lane, entry);
    }
    return first;
}

struct queued_request *request_lanes_take(struct request_lanes *lanes, request_filter *filter, void *context)
{
    struct queued_request *barrier = TAILQ_FIRST(&lanes->barriers);
    bool barrier_is_next = barrier != NULL;
    struct request_lane *lane;

    TAILQ_FOREACH (lane, &lanes->turns, entry) {
        const struct queued_request *first = TAILQ_FIRST(&lane->requests);

        if (barrier && first->number > barrier->number)
            continue;
        if (!filter || filter(context, first))
            return take_turn(lanes, lane);
        barrier_is_next = false;
    }
    if (!barrier_is_next || (filter && !filter(context, barrier)))
        return NULL;
    TAILQ_REMOVE(&lanes->barriers, barrier, entry);
    return barrier;
}

bool request_lanes_are_empty(const struct request_lanes *lanes)
{
    return TAILQ_EMPTY(&lanes->turns) && TAILQ_EMPTY(&lanes->barriers);
}
