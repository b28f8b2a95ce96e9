#include "tests/unit/unit.h"

#include <unistd.h>

#include "common/loop.h"

enum {
    SPAN_US = 20 * US_PER_MS
};

struct trial {
    struct timer *deadline;
    struct timer *other;
    int64_t start_us;
    int64_t fired_us;
    int calls;
};

static void on_deadline(void *context)
{
    struct trial *trial = context;

    trial->fired_us = clock_monotonic_us();
    trial->calls++;
}

static void do_nothing(void *context)
{
    (void)context;
}

/* The loop's own time stands still during a callback. It catches up when another event wakes the loop. */
static void start_after_long_work(void *context)
{
    struct trial *trial = context;

    usleep(2 * SPAN_US);
    trial->start_us = clock_monotonic_us();
    timer_start_deadline(trial->deadline, SPAN_US);
    timer_start(trial->other, 0);
}

static void a_deadline_that_a_long_callback_starts_is_not_early(void **state)
{
    struct event_base *loop = event_base_new();
    struct trial trial = {.deadline = timer_new(loop, on_deadline, &trial),
                          .other = timer_new(loop, do_nothing, NULL)};
    struct timer *starter = timer_new(loop, start_after_long_work, &trial);

    (void)state;
    timer_start(starter, 0);
    event_base_dispatch(loop);
    assert_int_equal(trial.calls, 1);
    assert_true(trial.fired_us - trial.start_us >= SPAN_US);

    timer_free(starter);
    timer_free(trial.other);
    timer_free(trial.deadline);
    event_base_free(loop);
}

static void a_deadline_gives_way_to_a_new_time(void **state)
{
    struct event_base *loop = event_base_new();
    struct trial trial = {.deadline = timer_new(loop, on_deadline, &trial)};
    const int64_t far_us = 100 * (int64_t)US_PER_SECOND;

    (void)state;
    timer_start_deadline(trial.deadline, far_us);
    timer_start(trial.deadline, 0);
    event_base_loop(loop, EVLOOP_ONCE);
    assert_int_equal(trial.calls, 1);

    timer_start_deadline(trial.deadline, far_us);
    timer_fire_soon(trial.deadline);
    event_base_loop(loop, EVLOOP_ONCE);
    assert_int_equal(trial.calls, 2);

    timer_free(trial.deadline);
    event_base_free(loop);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_deadline_that_a_long_callback_starts_is_not_early),
        cmocka_unit_test(a_deadline_gives_way_to_a_new_time),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
