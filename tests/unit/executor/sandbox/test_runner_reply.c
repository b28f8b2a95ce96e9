#include "tests/unit/unit.h"

#include "executor/sandbox/runner_reply.h"

#define PROCESS(members) "\"process\": {\"id\": 1, \"state\": \"exited\", " members "}"
#define LINK(members) "\"entries\": [{\"type\": \"link\", " members "}]"

/* The result's JSON, or NULL if a `done` with these members is refused. */
static json_t *result_of(const char *members)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_RESULT struct result *result = result_new();
    struct denials denials = {0};

    buffer_printf(&text, "{\"type\": \"done\", \"exit_code\": 0, %s}", members);

    AUTO_JSON json_t *header = json_loads(buffer_bytes(&text).data, JSON_ALLOW_NUL, NULL);
    struct message done = {.header = header, .type = "done"};

    assert_non_null(header);

    bool accepted = runner_reply_read(&done, &(struct job_limits){0}, result, &denials, IGNORE_ERROR);
    json_t *written = accepted ? result_write(result) : NULL;

    arena_release(&done.memory);
    return written;
}

static bool is_accepted(const char *members)
{
    AUTO_JSON json_t *result = result_of(members);

    return result;
}

static void pages_links_and_processes_reach_the_result(void **state)
{
    AUTO_JSON json_t *result = result_of("\"next\": \"a/b\", \"restarted\": true, \"processes\": [], " LINK(
        "\"name\": \"a/b\", \"target\": \"../../c\"") ", " PROCESS("\"exit_code\": 255"));

    (void)state;
    assert_string_equal(json_get_string(result, "next"), "a/b");
    assert_true(json_get_bool(json_object_get(result, "session"), "restarted"));
    assert_true(json_is_array(json_object_get(result, "processes")));
    assert_int_equal(json_get_integer(json_object_get(result, "process"), "exit_code"), 255);
    assert_string_equal(json_get_string(json_array_get(json_object_get(result, "entries"), 0), "target"),
                        "../../c");
}

static void forged_pages_links_and_processes_are_refused(void **state)
{
    (void)state;
    assert_false(is_accepted("\"next\": \"../a\", " LINK("\"name\": \"a\"")));
    assert_false(is_accepted("\"next\": \"/tmp/a\", " LINK("\"name\": \"a\"")));
    assert_false(is_accepted("\"next\": \"a\", \"entries\": []"));
    assert_false(is_accepted(LINK("\"name\": \"/tmp/a\"")));
    assert_false(is_accepted(LINK("\"name\": \"a\", \"target\": \"b\\u0000c\"")));
    assert_false(is_accepted(PROCESS("\"exit_code\": 256")));
    assert_false(is_accepted(PROCESS("\"exit_code\": -1")));
    assert_false(is_accepted(PROCESS("\"pid\": -1")));
    assert_false(is_accepted("\"processes\": [{\"id\": 0}]"));
    assert_false(is_accepted("\"processes\": [{\"id\": 1, \"state\": \"asleep\"}]"));
}

static bool takes_piece_with_more(const char *piece, size_t files_bytes)
{
    AUTO_JSON json_t *header =
        json_pack("{ss si sb s[s]}", "type", "done", "exit_code", 0, "more", true, "files", "a.tar");
    AUTO_RESULT struct result *result = result_new();
    struct denials denials = {0};
    struct bytes part = bytes_of(piece);
    struct message done = {.header = header, .type = "done", .parts = &part, .part_count = 1};
    struct job_limits limits = {.files_bytes = files_bytes};
    bool taken = runner_reply_read(&done, &limits, result, &denials, IGNORE_ERROR) && result->more;

    arena_release(&done.memory);
    return taken;
}

static void only_the_last_piece_of_an_export_may_be_short(void **state)
{
    (void)state;
    assert_true(takes_piece_with_more("ab", 2));
    assert_false(takes_piece_with_more("a", 2));
    assert_false(takes_piece_with_more("", 0));
}

static bool accepts_page(size_t count)
{
    AUTO_BUFFER struct buffer members = {0};

    buffer_append_string(&members, "\"entries\": [");
    for (size_t i = 1; i <= count; i++)
        buffer_printf(&members, "{\"type\": \"file\", \"name\": \"%01000zu\"}%s", i, i < count ? "," : "]");
    return is_accepted(buffer_bytes(&members).data);
}

static void the_names_of_a_page_are_bounded(void **state)
{
    (void)state;
    assert_true(accepts_page(2000));
    assert_false(accepts_page(2200));
}

static bool accepts_processes(size_t count, int code_length)
{
    AUTO_BUFFER struct buffer members = {0};

    buffer_append_string(&members, "\"processes\": [");
    for (size_t i = 1; i <= count; i++)
        buffer_printf(&members, "{\"id\": %zu, \"code\": \"%*s\"}%s", i, code_length, "",
                      i < count ? "," : "]");
    return is_accepted(buffer_bytes(&members).data);
}

static void the_list_of_processes_is_bounded(void **state)
{
    (void)state;
    assert_true(accepts_processes(MAX_LISTED_PROCESSES, MAX_PROCESS_CODE_BYTES));
    assert_false(accepts_processes(MAX_LISTED_PROCESSES + 1, 0));
    assert_false(accepts_processes(1, MAX_PROCESS_CODE_BYTES + 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pages_links_and_processes_reach_the_result),
        cmocka_unit_test(forged_pages_links_and_processes_are_refused),
        cmocka_unit_test(only_the_last_piece_of_an_export_may_be_short),
        cmocka_unit_test(the_names_of_a_page_are_bounded),
        cmocka_unit_test(the_list_of_processes_is_bounded),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
