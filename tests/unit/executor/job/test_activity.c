#include "tests/unit/unit.h"

#include "common/clock.h"
#include "executor/job/activity.h"

struct trial {
    struct activity activity;
    bool asleep;
    int checks;
};

static bool is_asleep(void *context)
{
    struct trial *trial = context;

    trial->checks++;
    return trial->asleep;
}

/* One period, in which the job has that many thousandths of a processor. */
static bool waits_after(struct trial *trial, int64_t thousandths)
{
    struct activity *activity = &trial->activity;
    int64_t period_us = activity_period_us(activity);

    activity_sample(activity, activity->sample_us + period_us,
                    activity->cpu_us + period_us * thousandths / 1000, is_asleep, trial);
    return activity->waiting;
}

static void a_sleeper_is_noticed_soon_and_checked_once(void **state)
{
    struct trial trial = {activity_start(0, 0), .asleep = true};

    (void)state;
    assert_false(waits_after(&trial, 300));
    assert_true(waits_after(&trial, 0));
    assert_true(trial.activity.sample_us <= 10 * US_PER_MS);
    for (int i = 0; i < 100; i++)
        assert_true(waits_after(&trial, 0));
    assert_int_equal(trial.checks, 1);
    assert_int_equal(activity_period_us(&trial.activity), 100 * US_PER_MS);
}

static void a_job_that_wakes_in_a_crowd_works_however_little_it_gets(void **state)
{
    struct trial trial = {activity_start(0, 0), .asleep = true};

    (void)state;
    assert_true(waits_after(&trial, 0));
    trial.asleep = false;
    assert_false(waits_after(&trial, 10));
    assert_false(waits_after(&trial, 0));
}

static void a_job_that_polls_waits_and_is_checked_ever_less(void **state)
{
    struct trial trial = {activity_start(0, 0), .asleep = true};

    (void)state;
    for (int i = 0; i < 10000; i++)
        assert_true(waits_after(&trial, 30));
    assert_true(trial.checks < 2000);
}

static void checks_take_a_twentieth_of_the_time_after_a_burst(void **state)
{
    struct check_budget budget = {0};
    int64_t now_us = 100 * (int64_t)US_PER_SECOND;
    int checks = 0;

    (void)state;
    for (int i = 0; i < 64; i++, now_us += 700) {
        assert_false(check_budget_is_spent(&budget, now_us));
        check_budget_charge(&budget, now_us, now_us + 700);
    }
    for (int i = 0; i < 10000; i++, now_us += US_PER_MS) {
        if (check_budget_is_spent(&budget, now_us))
            continue;
        check_budget_charge(&budget, now_us, now_us + US_PER_MS);
        checks++;
    }
    assert_in_range(checks, 500, 510);
}

static void one_stalled_check_is_soon_paid_for(void **state)
{
    struct check_budget budget = {0};

    (void)state;
    check_budget_charge(&budget, 0, 60 * (int64_t)US_PER_SECOND);
    assert_false(check_budget_is_spent(&budget, 61 * (int64_t)US_PER_SECOND));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sleeper_is_noticed_soon_and_checked_once),
        cmocka_unit_test(a_job_that_wakes_in_a_crowd_works_however_little_it_gets),
        cmocka_unit_test(a_job_that_polls_waits_and_is_checked_ever_less),
        cmocka_unit_test(checks_take_a_twentieth_of_the_time_after_a_burst),
        cmocka_unit_test(one_stalled_check_is_soon_paid_for),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
