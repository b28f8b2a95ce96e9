#include <stdlib.h>

#include "analyzer/context_cache.h"
#include "tests/unit/unit.h"

static int set_up(void **state)
{
    struct context_cache *cache = *state = xcalloc(1, sizeof(*cache));

    cache->loop = event_base_new();
    return 0;
}

static int tear_down(void **state)
{
    struct context_cache *cache = *state;

    context_cache_clear(cache);
    assert_int_equal(cache->size, 0);
    event_base_free(cache->loop);
    free(cache);
    return 0;
}

static void keep(struct context_cache *cache, int64_t session, size_t size)
{
    struct kept_context *context = context_cache_take(cache, session, 0);

    context->version = 1;
    context->changes_size = size;
    context_cache_put(cache, context);
}

static bool has(struct context_cache *cache, int64_t session, int64_t version)
{
    struct kept_context *context = context_cache_take(cache, session, version);
    bool found = context;

    context_cache_put(cache, context);
    return found;
}

static void a_context_of_another_version_is_never_given(void **state)
{
    keep(*state, 1, 1);
    assert_true(has(*state, 1, 1));
    assert_false(has(*state, 2, 1));
    assert_false(has(*state, 1, 2));
    assert_false(has(*state, 1, 1));
}

static void a_full_cache_drops_the_largest_that_it_had(void **state)
{
    keep(*state, 1, 1);
    keep(*state, 2, CONTEXT_CACHE_SIZE / 2);
    keep(*state, 3, CONTEXT_CACHE_SIZE / 4);
    keep(*state, 4, CONTEXT_CACHE_SIZE / 2 + 1);
    for (int64_t session = 1; session <= 4; session++)
        assert_int_equal(has(*state, session, 1), session != 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_context_of_another_version_is_never_given, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_full_cache_drops_the_largest_that_it_had, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
