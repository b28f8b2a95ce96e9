#include "common/loop.h"

#include <stdlib.h>

#include "common/base.h"

struct timer {
    struct event *event;
    loop_callback *callback;
    void *context;
    int64_t period_us; /* 0 unless it repeats */
    int64_t due_us;    /* 0 unless it is a deadline */
};

struct watch {
    struct timer timer; /* whose event is for a descriptor, and has no time */
};

static void arm(struct timer *timer, int64_t span_us)
{
    struct timeval span = clock_timeval(span_us);

    evtimer_add(timer->event, &span);
}

static void on_event(evutil_socket_t fd, short events, void *context)
{
    struct timer *timer = context;

    (void)fd;
    (void)events;
    int64_t left_us = timer->due_us ? timer->due_us - clock_monotonic_us() : 0;
    if (left_us > 0) {
        arm(timer, left_us);
        return;
    }
    if (timer->period_us)
        timer_repeat(timer, timer->period_us);
    timer->callback(timer->context);
}

struct timer *timer_new(struct event_base *loop, loop_callback *callback, void *context)
{
    struct timer *timer = xmalloc(sizeof(*timer));

    *timer = (struct timer){evtimer_new(loop, on_event, timer), callback, context, 0, 0};
    return timer;
}

void timer_start(struct timer *timer, int64_t span_us)
{
    timer->period_us = timer->due_us = 0;
    arm(timer, span_us);
}

void timer_start_deadline(struct timer *timer, int64_t span_us)
{
    timer_start(timer, span_us);
    timer->due_us = clock_monotonic_us() + span_us;
}

void timer_repeat(struct timer *timer, int64_t period_us)
{
    timer_start(timer, period_us);
    timer->period_us = period_us;
}

void timer_fire_soon(struct timer *timer)
{
    timer->due_us = 0;
    event_active(timer->event, EV_TIMEOUT, 0);
}

void timer_stop(struct timer *timer)
{
    evtimer_del(timer->event);
}

bool timer_is_running(const struct timer *timer)
{
    return evtimer_pending(timer->event, NULL);
}

void timer_free(struct timer *timer)
{
    if (timer)
        event_free(timer->event);
    free(timer);
}

struct watch *watch_new(struct event_base *loop, int fd, short what, loop_callback *callback, void *context)
{
    struct watch *watch = xmalloc(sizeof(*watch));
    struct event *event = event_new(loop, fd, (short)(what | EV_PERSIST), on_event, &watch->timer);

    watch->timer = (struct timer){event, callback, context, 0, 0};
    event_add(event, NULL);
    return watch;
}

void watch_pause(struct watch *watch, bool paused)
{
    if (paused)
        event_del(watch->timer.event);
    else
        event_add(watch->timer.event, NULL);
}

void watch_free(struct watch *watch)
{
    timer_free(watch ? &watch->timer : NULL);
}
