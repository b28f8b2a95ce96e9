#include <stdlib.h>
#include <string.h>

#include "broker/scheduler/core/fair.h"
#include "tests/unit/unit.h"

enum {
    TURNS = 2000,
    SHORT_US = 1000,
    LONG_US = 50000
};

/* Somebody who always has a job waiting. */
struct source {
    struct fair_item item;
    const char *tenant;
    const char *user;
    int64_t cost_us;
    int64_t served_us;
};

static enum fair_access is_open(void *closed_lane, const char *tenant, const char *lane)
{
    if (strcmp(tenant, "yielding") == 0)
        return FAIR_YIELDING;
    return !closed_lane || strcmp(lane, closed_lane) != 0 ? FAIR_OPEN : FAIR_CLOSED;
}

static void push(struct fair_queue *queue, struct source *source, const char *lane)
{
    source->item.owner = source;
    fair_push(queue, &source->item, source->tenant, lane, source->user);
}

static void compete(struct source *sources, size_t count)
{
    struct fair_queue *queue = fair_new();

    for (size_t i = 0; i < count; i++)
        push(queue, &sources[i], "");
    for (int turn = 0; turn < TURNS; turn++) {
        struct source *next = fair_pop(queue, is_open, NULL);

        next->served_us += next->cost_us;
        fair_release(queue, &next->item, next->cost_us);
        push(queue, next, "");
    }
    for (size_t i = 0; i < count; i++)
        fair_release(queue, &sources[i].item, 0);
    fair_delete(queue);
}

static void assert_near(int64_t a_us, int64_t b_us)
{
    assert_true(llabs(a_us - b_us) <= a_us / 10);
}

static void long_jobs_buy_no_more_time_than_short_ones(void **state)
{
    struct source sources[] = {{.tenant = "a", .user = "", .cost_us = SHORT_US},
                               {.tenant = "b", .user = "", .cost_us = LONG_US}};

    (void)state;
    compete(sources, COUNT_OF(sources));
    assert_near(sources[0].served_us, sources[1].served_us);
}

static void more_users_buy_a_tenant_no_more_time(void **state)
{
    struct source sources[] = {{.tenant = "a", .user = "", .cost_us = SHORT_US},
                               {.tenant = "b", .user = "x", .cost_us = SHORT_US},
                               {.tenant = "b", .user = "y", .cost_us = SHORT_US}};

    (void)state;
    compete(sources, COUNT_OF(sources));
    assert_near(sources[0].served_us, sources[1].served_us + sources[2].served_us);
    assert_near(sources[1].served_us, sources[2].served_us);
}

static void a_closed_lane_holds_up_no_other(void **state)
{
    struct source stuck = {.tenant = "a", .user = ""};
    struct source behind = stuck;
    struct fair_queue *queue = fair_new();

    (void)state;
    push(queue, &stuck, "closed");
    push(queue, &behind, "open");
    assert_ptr_equal(fair_pop(queue, is_open, "closed"), &behind);
    assert_null(fair_pop(queue, is_open, "closed"));
    assert_ptr_equal(fair_pop(queue, is_open, NULL), &stuck);
    fair_release(queue, &stuck.item, 0);
    fair_release(queue, &behind.item, 0);
    fair_delete(queue);
}

static void a_yielding_tenant_leaves_a_server_idle_or_to_a_newcomer_only(void **state)
{
    struct source yielding = {.tenant = "yielding", .user = ""};
    struct source first = {.tenant = "a", .user = ""};
    struct source second = first;
    struct fair_queue *queue = fair_new();

    (void)state;
    push(queue, &yielding, "");
    assert_null(fair_pop(queue, is_open, NULL));
    push(queue, &first, "");
    push(queue, &second, "");
    assert_ptr_equal(fair_pop(queue, is_open, NULL), &first);
    assert_ptr_equal(fair_pop(queue, is_open, NULL), &yielding);
    fair_release(queue, &yielding.item, 0);
    fair_release(queue, &first.item, 0);
    fair_release(queue, &second.item, 0);
    fair_delete(queue);
}

static void longer_jobs_take_no_time_from_a_yielding_tenant(void **state)
{
    (void)state;
    for (int64_t cost_us = 10 * (int64_t)SHORT_US; cost_us <= LONG_US; cost_us += SHORT_US) {
        struct source sources[] = {{.tenant = "yielding", .user = "", .cost_us = SHORT_US},
                                   {.tenant = "a", .user = "", .cost_us = cost_us}};

        compete(sources, COUNT_OF(sources));
        assert_true(sources[0].served_us > sources[1].served_us * 3 / 4);
    }
}

static void users_who_came_once_are_forgotten(void **state)
{
    struct fair_queue *queue = fair_new();

    (void)state;
    for (int number = 0; number < 100 * TURNS; number++) {
        AUTO_FREE char *user = xasprintf("%d", number);
        struct source source = {.tenant = "a", .user = user};

        push(queue, &source, "");
        assert_ptr_equal(fair_pop(queue, is_open, NULL), &source);
        fair_release(queue, &source.item, SHORT_US);
    }
    assert_true(fair_flow_count(queue) < TURNS);
    fair_delete(queue);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_jobs_buy_no_more_time_than_short_ones),
        cmocka_unit_test(more_users_buy_a_tenant_no_more_time),
        cmocka_unit_test(a_closed_lane_holds_up_no_other),
        cmocka_unit_test(a_yielding_tenant_leaves_a_server_idle_or_to_a_newcomer_only),
        cmocka_unit_test(longer_jobs_take_no_time_from_a_yielding_tenant),
        cmocka_unit_test(users_who_came_once_are_forgotten),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
