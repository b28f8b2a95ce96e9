#include "tests/unit/unit.h"

#include "executor/sandbox/tool_calls.h"

#define NO_ARGUMENTS "{\"args\":[],\"kwargs\":{}}"

static const char *tools[] = {"search"};

static bool admits(struct tool_calls *calls, int64_t number, struct bytes name, const char *arguments)
{
    AUTO_JSON json_t *header = HEADER(runner_tool_call, number, name);
    struct bytes part = bytes_of(arguments);
    struct message message = {.header = header, .type = "tool_call", .parts = &part, .part_count = 1};
    bool admitted = tool_arguments_are_valid(part) && tool_calls_admit(calls, &message);

    arena_release(&message.memory);
    return admitted;
}

static void only_the_exact_name_of_an_offered_tool_passes(void **state)
{
    struct tool_calls calls = {.allowed = {tools, COUNT_OF(tools)}, .bytes_left = KIB};

    (void)state;
    assert_false(admits(&calls, 1, bytes_of("other"), NO_ARGUMENTS));
    assert_false(admits(&calls, 1, (struct bytes){"search", sizeof("search")}, NO_ARGUMENTS));
    assert_true(admits(&calls, 1, bytes_of("search"), NO_ARGUMENTS));
}

static void numbers_must_grow_and_arguments_have_their_shape(void **state)
{
    struct tool_calls calls = {.allowed = {tools, COUNT_OF(tools)}, .bytes_left = KIB};

    (void)state;
    assert_true(admits(&calls, 2, bytes_of("search"), NO_ARGUMENTS));
    assert_false(admits(&calls, 2, bytes_of("search"), NO_ARGUMENTS));
    assert_false(admits(&calls, 3, bytes_of("search"), "{\"args\":{},\"kwargs\":{}}"));
    assert_false(admits(&calls, 3, bytes_of("search"), "{\"args\":[],\"kwargs\":{},\"id\":1}"));
    assert_false(admits(&calls, 3, bytes_of("search"), "{\"args\":[],\"kwargs\":{},\"types\":1}"));
    assert_true(admits(&calls, 3, bytes_of("search"), "{\"args\":[],\"kwargs\":{},\"types\":{}}"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_exact_name_of_an_offered_tool_passes),
        cmocka_unit_test(numbers_must_grow_and_arguments_have_their_shape),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
