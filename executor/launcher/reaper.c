#include "executor/launcher/reaper.h"

#include <stdlib.h>

enum {
    /* For a container engine, which may be busy with many. After that, the child is killed. */
    EXIT_TIMEOUT_US = 15 * US_PER_SECOND
};

struct exiting_child {
    LIST_ENTRY(exiting_child) siblings;
    struct subprocess child;
    struct cgroup *cgroup;
    struct event *ended;
};

static void finish(struct exiting_child *exiting, int64_t timeout_us)
{
    event_free(exiting->ended);
    subprocess_wait(&exiting->child, timeout_us);
    cgroup_delete(exiting->cgroup);
    LIST_REMOVE(exiting, siblings);
    free(exiting);
}

static void on_ended(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    finish(context, 0);
}

void reaper_add(struct reaper *reaper, struct event_base *loop, struct subprocess child,
                struct cgroup *cgroup)
{
    struct exiting_child *exiting = xmalloc(sizeof(*exiting));
    struct timeval timeout = clock_timeval(EXIT_TIMEOUT_US);

    *exiting = (struct exiting_child){
        .child = child, .cgroup = cgroup, .ended = event_new(loop, child.pidfd, EV_READ, on_ended, exiting)};
    event_add(exiting->ended, &timeout);
    LIST_INSERT_HEAD(reaper, exiting, siblings);
}

void reaper_wait(struct reaper *reaper)
{
    int64_t deadline_us = clock_monotonic_us() + EXIT_TIMEOUT_US;

    for (struct exiting_child *exiting = LIST_FIRST(reaper), *next; exiting; exiting = next) {
        int64_t left_us = deadline_us - clock_monotonic_us();

        next = LIST_NEXT(exiting, siblings);
        finish(exiting, left_us > 0 ? left_us : 0);
    }
}
