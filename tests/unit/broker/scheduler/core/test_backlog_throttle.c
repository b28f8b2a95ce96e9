/* The pacing of bulk work, by the rates that docs/flow-control.md gives. */
#include "broker/scheduler/core/core.h"
#include "tests/unit/unit.h"

#define SETTINGS "{\"tenants\": {\"loud\": {}, \"quiet\": {}}}"

enum {
    START_US = 1000 * US_PER_SECOND,
    MB = 1000 * 1000
};

struct world {
    struct core core;
    struct tenant *loud;
    struct tenant *quiet;
};

static int set_up(void **state)
{
    struct world *world = *state = xcalloc(1, sizeof(*world));
    AUTO_JSON json_t *share = json_loads(SETTINGS, 0, NULL);
    struct error err;

    core_init(&world->core);
    core_configure(&world->core, settings_read(share, &err));
    world->loud = tenant_named(&world->core, "loud");
    world->quiet = tenant_named(&world->core, "quiet");
    return 0;
}

static int tear_down(void **state)
{
    struct world *world = *state;

    core_release(&world->core);
    free(world);
    return 0;
}

static int64_t at(double seconds)
{
    return START_US + seconds_to_us(seconds);
}

static void run_short_job(struct tenant *tenant, int64_t now_us)
{
    struct boost boost = {0};

    throttle_on_arrival(tenant, &boost, now_us);
    boost_return(&tenant->core->boosts, &boost, now_us);
}

static bool is_paced(struct tenant *tenant, int64_t now_us)
{
    throttle_advance(tenant->core, now_us);
    return throttle_paces(tenant);
}

static void two_seconds_of_any_bulk_work_are_paced_for_one(void **state)
{
    struct world *world = *state;
    const struct bulk_work kinds[] = {{.moved_bytes = (size_t)128 * MB},
                                      {.stored_bytes = (int64_t)64 * MB},
                                      {.sessions = 500},
                                      {.gate_us = 2 * US_PER_SECOND / 3}};

    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        double start = 10.0 * (double)i;

        run_short_job(world->quiet, at(start));
        throttle_on_work(world->loud, kinds[i], at(start));
        assert_true(is_paced(world->loud, at(start + 0.99)));
        assert_false(is_paced(world->quiet, at(start + 0.99)));
        assert_false(is_paced(world->loud, at(start + 1.01)));
    }
}

static void pacing_needs_a_quiet_tenant_and_ends_within_three_seconds(void **state)
{
    struct world *world = *state;

    throttle_on_work(world->loud, (struct bulk_work){.moved_bytes = (size_t)2000 * MB}, at(0));
    assert_false(is_paced(world->loud, at(0)));
    run_short_job(world->loud, at(0));
    assert_false(is_paced(world->loud, at(0)));
    run_short_job(world->quiet, at(0));
    assert_true(is_paced(world->loud, at(0)));
    assert_int_equal(throttle_advance(&world->core, at(0)), at(3));
    assert_false(is_paced(world->loud, at(3)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(two_seconds_of_any_bulk_work_are_paced_for_one, set_up, tear_down),
        cmocka_unit_test_setup_teardown(pacing_needs_a_quiet_tenant_and_ends_within_three_seconds, set_up,
                                        tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
