#include "tests/unit/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "common/buffer.h"

static void an_empty_buffer_reads_as_an_empty_string(void **state)
{
    AUTO_BUFFER struct buffer buffer = {0};

    (void)state;
    assert_string_equal(buffer_bytes(&buffer).data, "");
    assert_int_equal(buffer_bytes(&buffer).length, 0);
}

static void content_survives_growth_and_keeps_nuls(void **state)
{
    AUTO_BUFFER struct buffer buffer = {0};
    const size_t count = 10000;

    (void)state;
    for (size_t i = 0; i < count; i++)
        assert_true(buffer_append(&buffer, "a\0b", 3));
    assert_int_equal(buffer.length, 3 * count);
    for (size_t i = 0; i < count; i++)
        assert_memory_equal(buffer.data + 3 * i, "a\0b", 3);
    assert_int_equal(buffer.data[buffer.length], '\0');
}

static void the_cap_keeps_what_fits_and_is_remembered(void **state)
{
    AUTO_BUFFER struct buffer buffer = {.cap = 5};

    (void)state;
    assert_true(buffer_append_string(&buffer, "abc"));
    assert_false(buffer.overflowed);
    assert_false(buffer_printf(&buffer, "%d", 12345));
    assert_string_equal(buffer.data, "abc12");
    buffer_append_string(&buffer, "");
    assert_true(buffer.overflowed);
}

static void an_endless_file_stops_at_the_cap(void **state)
{
    AUTO_BUFFER struct buffer buffer = {.cap = 100 * KIB};
    struct error err;

    (void)state;
    assert_int_equal(buffer_read_file(&buffer, AT_FDCWD, "/dev/zero", &err), -1);
    assert_int_equal(err.number, EFBIG);
    assert_true(buffer.length <= buffer.cap);
}

static void a_missing_file_is_named(void **state)
{
    AUTO_BUFFER struct buffer buffer = {0};
    struct error err;

    (void)state;
    assert_int_equal(buffer_read_file(&buffer, AT_FDCWD, "/no/such/file", &err), -1);
    assert_int_equal(err.number, ENOENT);
    assert_non_null(strstr(err.message, "/no/such/file"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_buffer_reads_as_an_empty_string),
        cmocka_unit_test(content_survives_growth_and_keeps_nuls),
        cmocka_unit_test(the_cap_keeps_what_fits_and_is_remembered),
        cmocka_unit_test(an_endless_file_stops_at_the_cap),
        cmocka_unit_test(a_missing_file_is_named),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
