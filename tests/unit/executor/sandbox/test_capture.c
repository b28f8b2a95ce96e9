#include "tests/unit/unit.h"

#include "executor/sandbox/capture.h"
#include "executor/sandbox/job_limits.h"

#define EURO "\xe2\x82\xac"

static void assert_bytes(struct bytes actual, const char *expected)
{
    assert_true(bytes_equal(actual, bytes_of(expected)));
}

static void output_at_the_limit_is_whole(void **state)
{
    struct capture capture = {.kept.cap = 4};

    (void)state;
    capture_add(&capture, bytes_of("abcd"));
    assert_int_equal(capture_size_if_cut(&capture), 0);
    assert_bytes(capture_bytes(&capture), "abcd");
    buffer_release(&capture.kept);
}

static void a_cut_keeps_the_true_size_and_no_half_character(void **state)
{
    struct capture capture = {.kept.cap = 4};

    (void)state;
    capture_add(&capture, bytes_of("ab" EURO "z"));
    assert_int_equal(capture_size_if_cut(&capture), capture.total);
    assert_int_equal(capture.total, 6);
    assert_bytes(capture_bytes(&capture), "ab");
    buffer_release(&capture.kept);
}

static void a_flood_begins_past_the_factor(void **state)
{
    struct capture capture = {.kept.cap = 1};

    (void)state;
    for (int i = 0; i < OUTPUT_FLOOD_FACTOR; i++)
        capture_add(&capture, bytes_of("x"));
    assert_false(capture_is_flooded(&capture));
    capture_add(&capture, bytes_of("x"));
    assert_true(capture_is_flooded(&capture));
    buffer_release(&capture.kept);
}

static void streaming_holds_a_split_character_back_until_the_end(void **state)
{
    struct capture capture = {.kept.cap = 64};

    (void)state;
    capture_add(&capture, bytes_of("a\xe2\x82"));
    assert_bytes(capture_take_unstreamed(&capture, false), "a");
    assert_bytes(capture_take_unstreamed(&capture, false), "");
    capture_add(&capture, bytes_of("\xac\xe2"));
    assert_bytes(capture_take_unstreamed(&capture, false), EURO);
    assert_bytes(capture_take_unstreamed(&capture, true), "\xe2");
    buffer_release(&capture.kept);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(output_at_the_limit_is_whole),
        cmocka_unit_test(a_cut_keeps_the_true_size_and_no_half_character),
        cmocka_unit_test(a_flood_begins_past_the_factor),
        cmocka_unit_test(streaming_holds_a_split_character_back_until_the_end),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
