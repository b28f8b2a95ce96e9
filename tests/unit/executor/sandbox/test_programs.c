#include "tests/unit/unit.h"

#include <string.h>

#include "executor/backends/seccomp_notify.h"
#include "executor/sandbox/programs.h"

/* With the literal's own NUL. */
#define WHOLE(text) ((struct bytes){text, sizeof(text)})
#define CUT "\xe2\x80\xa6"

static void assert_taken(struct program_record *record, const char *expected)
{
    AUTO_RESULT struct result *result = result_new();
    AUTO_BUFFER struct buffer text = {0};

    programs_take(record, result);
    assert_non_null(result->programs.items);
    FOR_EACH (program, result->programs) {
        FOR_EACH (argument, program->argv)
            buffer_printf(&text, "[%s]", *argument);
        buffer_printf(&text, "%s*%d;", program->path ? program->path : "", (int)program->count);
    }
    assert_string_equal(buffer_bytes(&text).data, expected);
    assert_false(programs_pending(record));
}

static void equal_starts_are_counted_but_the_tries_along_a_path_are_one(void **state)
{
    struct program_record record = {.is_kept = true};

    (void)state;
    programs_note(&record, 3, WHOLE("/usr/local/bin/ls\0ls\0-l"));
    programs_note(&record, 4, WHOLE("/bin/ls\0ls\0\0-l"));
    programs_note(&record, 3, WHOLE("/bin/ls\0ls\0-l"));
    programs_note(&record, 5, WHOLE("/bin/ls\0ls\0-l"));
    programs_note(&record, 5, WHOLE("/tmp/other\0ls\0-l"));
    assert_taken(&record, "[ls][-l]*2;[ls][][-l]*1;[ls][-l]/tmp/other*1;");
    assert_taken(&record, "");
}

static void only_the_real_bash_passes_for_the_supervisors(void **state)
{
    struct program_record record = {.is_kept = true};

    (void)state;
    programs_note(&record, 3, WHOLE("/bin/bash\0bash\0-c\0: lockgate; x"));
    assert_false(programs_pending(&record));
    programs_note(&record, 4, WHOLE("./bash\0bash\0-c\0: lockgate; x"));
    assert_taken(&record, "[bash][-c][: lockgate; x]*1;");
    programs_note_from_job(&record, 5, WHOLE("/bin/bash\0bash\0-c\0: lockgate; x"));
    assert_taken(&record, "[bash][-c][: lockgate; x]*1;");
}

static void malformed_starts_become_valid_text(void **state)
{
    struct program_record record = {.is_kept = true};

    (void)state;
    programs_note(&record, 3, WHOLE("/a\0a\0\xff"));
    programs_note(&record, 4, WHOLE("/b"));
    programs_note(&record, 5, bytes_of("/c"));
    programs_note(&record, 6, (struct bytes){"/d\0d\0long", strlen("/d d lo")});
    programs_note(&record, 7, bytes_of(""));
    assert_taken(&record, "[a][\xef\xbf\xbd]*1;/b*1;[" CUT "]/c*1;[d][lo][" CUT "]*1;");
}

static void note_numbered(struct program_record *record, const char *name, int number, int width)
{
    AUTO_BUFFER struct buffer start = {0};

    buffer_printf(&start, "/%s%c%s%c%*d%c", name, 0, name, 0, width, number, 0);
    programs_note(record, 0, buffer_bytes(&start));
}

static void a_full_record_still_names_each_new_program(void **state)
{
    const int starts = 3 * MAX_FULL_PROGRAMS;
    struct program_record record = {.is_kept = true};
    AUTO_RESULT struct result *result = result_new();

    (void)state;
    for (int i = 0; i < starts; i++)
        note_numbered(&record, "cc", i, 0);
    note_numbered(&record, "curl", 0, 0);
    programs_take(&record, result);
    assert_int_equal(result->programs.count, MAX_FULL_PROGRAMS + 2);
    assert_int_equal(result->programs.items[MAX_FULL_PROGRAMS].count, starts - MAX_FULL_PROGRAMS);
    assert_string_equal(result->programs.items[MAX_FULL_PROGRAMS + 1].argv.items[0], "curl");
    assert_int_equal(result->truncated.programs, starts + 1);
}

static void a_flood_of_long_and_distinct_starts_stays_within_a_mebibyte(void **state)
{
    struct program_record record = {.is_kept = true};
    AUTO_RESULT struct result *result = result_new();
    AUTO_BUFFER struct buffer written = {0};

    (void)state;
    for (int i = 0; i < 2 * MAX_FULL_PROGRAMS; i++) {
        AUTO_FREE char *name = xasprintf("%d%*s", i, MAX_PROGRAM_BYTES / 4, "");

        note_numbered(&record, name, i, 2 * MAX_PROGRAM_BYTES);
    }
    programs_take(&record, result);
    result_encode(&written, result, bytes_of(""));
    assert_in_range(written.length, MAX_FULL_PROGRAMS_BYTES, MIB);
    assert_int_equal(result->truncated.programs, 2 * MAX_FULL_PROGRAMS);
}

static void a_record_that_is_not_kept_is_absent_rather_than_empty(void **state)
{
    struct program_record record = {0};
    AUTO_RESULT struct result *result = result_new();

    (void)state;
    programs_note(&record, 3, WHOLE("/bin/ls\0ls"));
    programs_take(&record, result);
    assert_null(result->programs.items);
}

static void a_flood_of_calls_is_paced_and_an_honest_build_is_not(void **state)
{
    const int64_t start_us = 100 * (int64_t)US_PER_SECOND;
    const int64_t cost_us = 50;
    const int64_t calls = 100000;
    struct sandbox flooding = {0};
    struct sandbox building = {0};
    int64_t now_us = start_us;

    (void)state;
    for (int64_t i = 0; i < calls; i++) {
        now_us += seccomp_notify_pace(&flooding, cost_us, now_us);
        assert_int_equal(seccomp_notify_pace(&building, cost_us, start_us + i * US_PER_MS), 0);
    }
    assert_true(calls * cost_us < (now_us - start_us) / 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_starts_are_counted_but_the_tries_along_a_path_are_one),
        cmocka_unit_test(only_the_real_bash_passes_for_the_supervisors),
        cmocka_unit_test(malformed_starts_become_valid_text),
        cmocka_unit_test(a_full_record_still_names_each_new_program),
        cmocka_unit_test(a_flood_of_long_and_distinct_starts_stays_within_a_mebibyte),
        cmocka_unit_test(a_record_that_is_not_kept_is_absent_rather_than_empty),
        cmocka_unit_test(a_flood_of_calls_is_paced_and_an_honest_build_is_not),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
