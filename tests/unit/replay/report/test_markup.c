#include "tests/unit/unit.h"

#include "replay/report/markup.h"

static void assert_filled(const char *template, const char *expected)
{
    AUTO_JSON json_t *values = json_pack("{s:s, s:[s, i]}", "text", "<b>{list}", "list", "a&b", 2);
    AUTO_BUFFER struct buffer out = {0};

    markup_fill(&out, template, values);
    assert_string_equal(buffer_bytes(&out).data, expected);
}

static void values_are_escaped_and_never_filled_again(void **state)
{
    (void)state;
    assert_filled("<p>{text}</p>{list}{absent}", "<p>&lt;b&gt;{list}</p>a&amp;b, 2");
}

static void only_a_marked_key_is_taken_as_markup(void **state)
{
    (void)state;
    assert_filled("{&text}{&absent} {text}", "<b>{list} &lt;b&gt;{list}");
}

static void a_brace_that_is_never_closed_is_text(void **state)
{
    (void)state;
    assert_filled("a {text", "a {text");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_escaped_and_never_filled_again),
        cmocka_unit_test(only_a_marked_key_is_taken_as_markup),
        cmocka_unit_test(a_brace_that_is_never_closed_is_text),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
