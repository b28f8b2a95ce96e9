#include "broker/scheduler/precedence.h"
#include "tests/unit/unit.h"

enum {
    START_US = US_PER_SECOND,
    TICK_US = US_PER_MS,
    TICKS = 60000,
    MAX_TENANTS = 4,
    PASSES_EACH = 64
};

struct asker {
    struct pass_tally tally;
    struct pass passes[PASSES_EACH];
    int period_ticks;
    int asked;
    int granted;
};

static void ask(struct precedence *precedence, struct asker *asker, int64_t now_us)
{
    for (size_t i = 0; i < PASSES_EACH; i++) {
        if (!asker->passes[i].holder) {
            asker->asked++;
            asker->granted += precedence_ask(precedence, &asker->passes[i], &asker->tally, now_us);
            return;
        }
    }
    fail_msg("one tenant holds %d passes", PASSES_EACH);
}

/* No pass is returned early. Returns the part of the time in which a backlog had to give way. */
static double simulate(struct asker *askers, size_t count)
{
    struct precedence precedence;
    struct pass_tally backlog = {0};
    int held_back = 0;

    precedence_init(&precedence);
    for (int tick = 0; tick < TICKS; tick++) {
        int64_t now_us = START_US + (int64_t)tick * TICK_US;

        precedence_expire(&precedence, now_us);
        for (size_t i = 0; i < count; i++)
            if (tick % askers[i].period_ticks == 0)
                ask(&precedence, &askers[i], now_us);
        held_back += precedence_count_ahead(&precedence, &backlog) > 0;
    }
    return (double)held_back / TICKS;
}

static void a_pass_goes_ahead_of_others_until_it_is_returned_or_expires(void **state)
{
    struct precedence precedence;
    struct pass_tally quiet = {0};
    struct pass_tally loud = {0};
    struct pass first = {0};
    struct pass second = {0};

    (void)state;
    precedence_init(&precedence);
    assert_true(precedence_ask(&precedence, &first, &quiet, START_US));
    assert_true(precedence_ask(&precedence, &second, &quiet, START_US + 1));
    assert_int_equal(precedence_count_ahead(&precedence, &loud), 2);
    assert_int_equal(precedence_count_ahead(&precedence, &quiet), 0);
    assert_int_equal(precedence_expire(&precedence, START_US + PASS_US - 1), START_US + PASS_US);
    assert_int_equal(precedence_expire(&precedence, START_US + PASS_US), START_US + PASS_US + 1);
    precedence_return(&precedence, &first, START_US + PASS_US);
    assert_int_equal(precedence_count_ahead(&precedence, &loud), 1);
    precedence_return(&precedence, &second, START_US + PASS_US);
    assert_int_equal(precedence_count_ahead(&precedence, &loud), 0);
    assert_int_equal(precedence_expire(&precedence, START_US + PASS_US), 0);
}

static void the_unused_time_of_a_pass_is_not_charged(void **state)
{
    struct precedence precedence;
    struct pass_tally tenant = {0};
    struct pass pass = {0};

    (void)state;
    precedence_init(&precedence);
    for (int64_t now_us = START_US; now_us < START_US + (int64_t)TICKS * TICK_US; now_us += PASS_US / 2) {
        assert_true(precedence_ask(&precedence, &pass, &tenant, now_us));
        precedence_return(&precedence, &pass, now_us + PASS_US / 10);
    }
}

static void greedy_tenants_leave_a_backlog_its_part_of_the_time(void **state)
{
    (void)state;
    for (size_t count = 1; count <= MAX_TENANTS; count++) {
        struct asker askers[MAX_TENANTS] = {0};
        double bound = (double)count / (double)(count + 1);

        for (size_t i = 0; i < count; i++)
            askers[i].period_ticks = 1;
        double held_back = simulate(askers, count);
        assert_true(held_back < bound + 0.02);
        assert_true(held_back > 0.4);
    }
}

static void greedy_tenants_do_not_use_up_a_modest_ones_passes(void **state)
{
    struct asker askers[] = {{.period_ticks = 1}, {.period_ticks = 1}, {.period_ticks = 200}};

    (void)state;
    simulate(askers, COUNT_OF(askers));
    assert_true(askers[0].granted < askers[0].asked / 10);
    assert_int_equal(askers[2].granted, askers[2].asked);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pass_goes_ahead_of_others_until_it_is_returned_or_expires),
        cmocka_unit_test(the_unused_time_of_a_pass_is_not_charged),
        cmocka_unit_test(greedy_tenants_leave_a_backlog_its_part_of_the_time),
        cmocka_unit_test(greedy_tenants_do_not_use_up_a_modest_ones_passes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
