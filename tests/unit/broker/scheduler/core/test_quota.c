#include "broker/scheduler/core/quota.h"
#include "common/clock.h"
#include "tests/unit/unit.h"

#define SECONDS(count) ((int64_t)((count)*US_PER_SECOND))

static int start_all_that_may(const struct quota *quota, struct spending *spending, int64_t now_us)
{
    int started = 0;

    for (; started < 100 && !quota_check(quota, spending, now_us).limit; started++)
        quota_start_job(quota, spending);
    return started;
}

static void the_bucket_refills_at_the_rate_and_holds_one_burst(void **state)
{
    struct quota quota = {.rate = 2, .burst = 5};
    struct spending spending = {0};

    (void)state;
    assert_int_equal(start_all_that_may(&quota, &spending, SECONDS(1)), 5);
    assert_string_equal(quota_check(&quota, &spending, SECONDS(1)).limit, "rate");
    assert_float_equal(quota_check(&quota, &spending, SECONDS(1)).retry_after, 0.5, 0.01);
    assert_int_equal(start_all_that_may(&quota, &spending, SECONDS(2)), 2);
    assert_int_equal(start_all_that_may(&quota, &spending, SECONDS(1000)), 5);
}

static void concurrency_comes_back_only_when_a_job_ends(void **state)
{
    struct quota quota = {.concurrency = 3};
    struct spending spending = {0};

    (void)state;
    assert_int_equal(start_all_that_may(&quota, &spending, SECONDS(1)), 3);
    assert_int_equal(start_all_that_may(&quota, &spending, SECONDS(1000)), 0);
    quota_end_job(&spending);
    assert_int_equal(start_all_that_may(&quota, &spending, SECONDS(1000)), 1);
}

static void an_overdrawn_cpu_budget_is_paid_back_by_retry_after(void **state)
{
    struct quota quota = {.cpu_seconds = 10, .cpu_window = 100};
    struct spending spending = {0};

    (void)state;
    quota_charge(&quota, &spending, (struct charge){.cpu_seconds = 30}, SECONDS(1));
    struct overrun overrun = quota_check(&quota, &spending, SECONDS(1));
    assert_string_equal(overrun.limit, "cpu_seconds");
    assert_non_null(quota_check(&quota, &spending, SECONDS(200)).limit);
    assert_null(quota_check(&quota, &spending, SECONDS(1 + overrun.retry_after)).limit);
    assert_false(quota_is_unspent(&quota, &spending, SECONDS(300)));
    assert_true(quota_is_unspent(&quota, &spending, SECONDS(302)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_bucket_refills_at_the_rate_and_holds_one_burst),
        cmocka_unit_test(concurrency_comes_back_only_when_a_job_ends),
        cmocka_unit_test(an_overdrawn_cpu_budget_is_paid_back_by_retry_after),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
