/* Timers and descriptors in a libevent loop. A callback may free its own timer or watch. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

#include "common/clock.h"

typedef void loop_callback(void *context);

struct timer *timer_new(struct event_base *loop, loop_callback *callback, void *context);
/* Calls back once, and forgets any earlier time. A negative span counts as zero. */
void timer_start(struct timer *timer, int64_t span_us);
/* The same, but never early, for a limit that users set. The loop's clock goes by the kernel's tick and
 * stands still during a callback, so other timers can be early by that much. */
void timer_start_deadline(struct timer *timer, int64_t span_us);
void timer_repeat(struct timer *timer, int64_t period_us);
/* Calls back before the loop next looks at its descriptors. */
void timer_fire_soon(struct timer *timer);
void timer_stop(struct timer *timer);
bool timer_is_running(const struct timer *timer);
/* Accepts NULL. */
void timer_free(struct timer *timer);

/* Calls back whenever `fd` is ready for `what`, EV_READ or EV_WRITE. The descriptor stays the caller's. */
struct watch *watch_new(struct event_base *loop, int fd, short what, loop_callback *callback, void *context);
void watch_pause(struct watch *watch, bool paused);
/* Accepts NULL. */
void watch_free(struct watch *watch);
