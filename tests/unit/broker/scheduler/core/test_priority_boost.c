#include "broker/scheduler/core/priority_boost.h"
#include "tests/unit/unit.h"

enum {
    START_US = US_PER_SECOND,
    TICK_US = US_PER_MS,
    TICKS = 60000,
    MAX_TENANTS = 4,
    PASSES_EACH = 64
};

struct asker {
    struct boost_tally tally;
    struct boost boosts[PASSES_EACH];
    int period_ticks;
    int asked;
    int granted;
};

static void ask(struct boosts *boosts, struct asker *asker, int64_t now_us)
{
    for (size_t i = 0; i < PASSES_EACH; i++) {
        if (!asker->boosts[i].holder) {
            asker->asked++;
            asker->granted += boost_ask(boosts, &asker->boosts[i], &asker->tally, now_us);
            return;
        }
    }
    fail_msg("one tenant holds %d boosts", PASSES_EACH);
}

/* No boost is returned early. Returns the part of the time in which a backlog had to give way. */
static double simulate(struct asker *askers, size_t count)
{
    struct boosts boosts;
    struct boost_tally backlog = {0};
    int held_back = 0;

    boosts_init(&boosts);
    for (int tick = 0; tick < TICKS; tick++) {
        int64_t now_us = START_US + (int64_t)tick * TICK_US;

        boosts_expire(&boosts, now_us);
        for (size_t i = 0; i < count; i++)
            if (tick % askers[i].period_ticks == 0)
                ask(&boosts, &askers[i], now_us);
        held_back += boosts_count_ahead(&boosts, &backlog) > 0;
    }
    return (double)held_back / TICKS;
}

static void a_boost_goes_ahead_of_others_until_it_is_returned_or_expires(void **state)
{
    struct boosts boosts;
    struct boost_tally quiet = {0};
    struct boost_tally loud = {0};
    struct boost first = {0};
    struct boost second = {0};

    (void)state;
    boosts_init(&boosts);
    assert_true(boost_ask(&boosts, &first, &quiet, START_US));
    assert_true(boost_ask(&boosts, &second, &quiet, START_US + 1));
    assert_int_equal(boosts_count_ahead(&boosts, &loud), 2);
    assert_int_equal(boosts_count_ahead(&boosts, &quiet), 0);
    assert_int_equal(boosts_expire(&boosts, START_US + BOOST_US - 1), START_US + BOOST_US);
    assert_int_equal(boosts_expire(&boosts, START_US + BOOST_US), START_US + BOOST_US + 1);
    boost_return(&boosts, &first, START_US + BOOST_US);
    assert_int_equal(boosts_count_ahead(&boosts, &loud), 1);
    boost_return(&boosts, &second, START_US + BOOST_US);
    assert_int_equal(boosts_count_ahead(&boosts, &loud), 0);
    assert_int_equal(boosts_expire(&boosts, START_US + BOOST_US), 0);
}

static void the_unused_time_of_a_boost_is_not_charged(void **state)
{
    struct boosts boosts;
    struct boost_tally tenant = {0};
    struct boost boost = {0};

    (void)state;
    boosts_init(&boosts);
    for (int64_t now_us = START_US; now_us < START_US + (int64_t)TICKS * TICK_US; now_us += BOOST_US / 2) {
        assert_true(boost_ask(&boosts, &boost, &tenant, now_us));
        boost_return(&boosts, &boost, now_us + BOOST_US / 10);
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

static void greedy_tenants_do_not_use_up_a_modest_ones_boosts(void **state)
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
        cmocka_unit_test(a_boost_goes_ahead_of_others_until_it_is_returned_or_expires),
        cmocka_unit_test(the_unused_time_of_a_boost_is_not_charged),
        cmocka_unit_test(greedy_tenants_leave_a_backlog_its_part_of_the_time),
        cmocka_unit_test(greedy_tenants_do_not_use_up_a_modest_ones_boosts),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
