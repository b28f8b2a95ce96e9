#include "tests/unit/unit.h"

#include "executor/sandbox/filter.h"

static void every_combination_of_options_compiles(void **state)
{
    const unsigned combinations = 256;
    static struct filter_program program;

    (void)state;
    for (unsigned bits = 0; bits < combinations; bits++) {
        const struct filter_options options = {bits & 1,      bits >> 1 & 1, bits >> 2 & 1, bits >> 3 & 1,
                                               bits >> 4 & 1, bits >> 5 & 1, bits >> 6 & 1, bits >> 7 & 1};
        struct error err;

        if (filter_build_job(&options, &program, &err) < 0)
            fail_msg("options %#x: %s", bits, err.message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_combination_of_options_compiles),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
