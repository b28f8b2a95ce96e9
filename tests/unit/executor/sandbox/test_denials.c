#include "tests/unit/unit.h"

#include "executor/sandbox/denials.h"

#define AUTO_DENIALS CLEANUP(denials_clear)

static void the_same_denial_is_counted_once_for_each_kind(void **state)
{
    AUTO_DENIALS struct denials denials = {0};

    (void)state;
    denials_add(&denials, DENIAL_PATH, bytes_of("a"), 1);
    denials_add(&denials, DENIAL_HOST, bytes_of("a"), 1);
    assert_int_equal(denials_add(&denials, DENIAL_PATH, bytes_of("a"), 2)->count, 3);
    assert_int_equal(denials.count, 2);
}

static void paths_cannot_crowd_out_system_calls(void **state)
{
    AUTO_DENIALS struct denials denials = {0};
    bool full = false;

    (void)state;
    for (int i = 0; i < 1000 && !full; i++) {
        AUTO_FREE char *path = xasprintf("/%d", i);

        full = !denials_add(&denials, DENIAL_PATH, bytes_of(path), 1);
    }
    assert_true(full);
    assert_non_null(denials_add(&denials, DENIAL_SYSCALL, bytes_of("mount"), 1));
}

static void a_denial_gets_the_words_for_each_reason_once(void **state)
{
    AUTO_DENIALS struct denials denials = {0};
    struct denial *denial = denials_add(&denials, DENIAL_NETWORK, bytes_of("a.test:80"), 1);

    (void)state;
    denial_explain(denial, "One.");
    denial_explain(denial, "Two.");
    denial_explain(denial, "One.");
    assert_string_equal(denial->message, "One. Two.");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_same_denial_is_counted_once_for_each_kind),
        cmocka_unit_test(paths_cannot_crowd_out_system_calls),
        cmocka_unit_test(a_denial_gets_the_words_for_each_reason_once),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
