#include "executor/backends/native/resource_cache.h"

#include <string.h>

#include "common/clock.h"

enum {
    VACANCY_US = 50 * US_PER_MS
};

void berth_remove(struct berth *berth)
{
    cgroup_delete(berth->cgroup);
    berth->cgroup = NULL;
    fd_close(&berth->network_fd);
}

static void remove_vacant(evutil_socket_t fd, short events, void *context)
{
    struct berths *berths = context;

    (void)fd;
    (void)events;
    while (berths->count > 0)
        berth_remove(&berths->vacant[--berths->count]);
}

void berths_init(struct berths *berths, struct event_base *loop)
{
    *berths = (struct berths){.expiry = evtimer_new(loop, remove_vacant, berths)};
}

void berths_release(struct berths *berths)
{
    remove_vacant(-1, EV_TIMEOUT, berths);
    event_free(berths->expiry);
}

int berths_take(struct berths *berths, const struct cgroup_tree *tree, const struct cgroup_limits *limits,
                struct berth *berth, struct error *err)
{
    *berth = (struct berth){.network_fd = -1};
    if (berths->count > 0) {
        *berth = berths->vacant[0];
        memmove(berths->vacant, berths->vacant + 1, --berths->count * sizeof(*berth));
        if (cgroup_renew(berth->cgroup, limits))
            return 0;
        cgroup_delete(berth->cgroup);
    }
    berth->cgroup = cgroup_new(tree, limits, err);
    return berth->cgroup ? 0 : -1;
}

void berths_return(struct berths *berths, struct berth *berth)
{
    struct timeval vacancy = clock_timeval(VACANCY_US);

    if (berths->count == MAX_VACANT_BERTHS) {
        berth_remove(berth);
        return;
    }
    berths->vacant[berths->count++] = *berth;
    *berth = (struct berth){.network_fd = -1};
    evtimer_add(berths->expiry, &vacancy);
}
