#include "tests/unit/unit.h"

#include <string.h>

#include "common/text.h"

#define REPLACEMENT "\xef\xbf\xbd"

static void validity_ends_at_the_first_bad_sequence(void **state)
{
    (void)state;
    assert_int_equal(text_valid_length(bytes_of("a\xc3\xa9\xf0\x9f\x98\x80")), 7);
    assert_int_equal(text_valid_length(bytes_of("a\xc0\xaf")), 1);         /* overlong */
    assert_int_equal(text_valid_length(bytes_of("a\xed\xa0\x80")), 1);     /* a surrogate */
    assert_int_equal(text_valid_length(bytes_of("a\xf4\x90\x80\x80")), 1); /* past U+10FFFF */
    assert_int_equal(text_valid_length(bytes_of("a\xe2\x82")), 1);
}

static void a_split_character_is_held_back(void **state)
{
    const char *smile = "x\xf0\x9f\x98\x80";

    (void)state;
    for (size_t length = 1; length < strlen(smile); length++)
        assert_int_equal(text_incomplete_tail((struct bytes){smile, length}), length - 1);
    assert_int_equal(text_incomplete_tail(bytes_of(smile)), 0);
}

static void bad_bytes_become_replacement_characters(void **state)
{
    AUTO_BUFFER struct buffer out = {0};

    (void)state;
    text_append_repaired(&out, bytes_of("a\xff\xc3\xa9\x80"));
    assert_string_equal(out.data, "a" REPLACEMENT "\xc3\xa9" REPLACEMENT);
}

static void terminal_controls_are_spelled_out(void **state)
{
    AUTO_BUFFER struct buffer out = {0};
    const char right_to_left[] = {(char)0xe2, (char)0x80, (char)0xae, '\0'};

    (void)state;
    text_append_printable(&out, bytes_of("\x1b[2J\n"), true);
    text_append_printable(&out, bytes_of(right_to_left), true);
    assert_string_equal(out.data, "\\x1b[2J\n\\u202e");
    buffer_clear(&out);
    text_append_printable(&out, bytes_of("one\ntwo\r"), false);
    assert_null(strpbrk(out.data, "\r\n"));
}

static void markup_stays_text(void **state)
{
    AUTO_BUFFER struct buffer out = {0};

    (void)state;
    text_append_markup(&out, bytes_of("<a href=\"x\" title='y'>&"));
    assert_null(strpbrk(out.data, "<>\"'"));
    assert_non_null(strstr(out.data, "&gt;&amp;"));
}

static void the_nearest_word_is_suggested(void **state)
{
    const char *const words[] = {"code", "timeout", "memory_mib", NULL};

    (void)state;
    assert_string_equal(text_nearest("timout", words), "timeout");
    assert_string_equal(text_nearest("memory", words), "memory_mib");
    assert_null(text_nearest("code", words + 3));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(validity_ends_at_the_first_bad_sequence),
        cmocka_unit_test(a_split_character_is_held_back),
        cmocka_unit_test(bad_bytes_become_replacement_characters),
        cmocka_unit_test(terminal_controls_are_spelled_out),
        cmocka_unit_test(markup_stays_text),
        cmocka_unit_test(the_nearest_word_is_suggested),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
