#include "analyzer/python/front_end.h"
#include "analyzer/python/names/folding.h"
#include "analyzer/python/syntax/parser.h"
#include "tests/unit/unit.h"

#define assert_folds(code, wanted)                    \
    do {                                              \
        AUTO_FREE char *found = fold_last_line(code); \
        assert_string_equal(found, wanted);           \
    } while (0)

/* The constants, with | between them. A text is in quotes, with ? for a gap. "..." means that the set is
 * open. */
static char *fold_last_line(const char *code)
{
    static const unsigned char key[INTERNER_KEY_SIZE];
    AUTO_ARENA struct arena arena = {0};
    struct budget budget = {0};
    CLEANUP(python_release)
    struct unit unit = {
        .arena = &arena, .strings = {.arena = &arena, .key = key}, .pairs.arena = &arena, .budget = &budget};
    struct scopes scopes = {0};
    struct buffer list = {0};
    struct error err;
    struct parser *parser = parser_new(&err);

    python_read(&unit, bytes_of(code));
    assert_int_equal(parser_run(parser, &unit), 0);
    assert_int_equal(scopes_build(&scopes, &unit), 0);
    parser_delete(parser);

    struct constants set =
        constants_of(&(struct folding){.scopes = &scopes}, node_last_child(unit.nodes)->child);
    for (const struct constant *constant = set.first; constant; constant = constant->next)
        buffer_printf(&list, constant->kind == CONSTANT_TEXT ? "'%s'%s" : "%s%s", constant->text.data,
                      constant->next || set.is_open ? "|" : "");
    buffer_append_string(&list, set.is_open ? "..." : "");
    for (size_t i = 0; i < list.length; i++)
        if (list.data[i] == *CONSTANT_GAP)
            list.data[i] = '?';
    return buffer_take(&list);
}

static void literals_are_decoded(void **state)
{
    (void)state;
    assert_folds("'\\x73\\171\\N{LATIN SMALL LETTER S}' 'tem'", "'system'");
    assert_folds("r'\\x73'", "'\\x73'");
    assert_folds("-0x1_0", "-16");
    assert_folds("None", "None");
}

static void texts_are_added_and_repeated(void **state)
{
    (void)state;
    assert_folds("'sys' + 'tem'", "'system'");
    assert_folds("'_' * 2 + 2 * 'a'", "'__aa'");
    assert_folds("1 + 2", "3");
}

static void a_part_that_is_not_known_is_a_gap(void **state)
{
    (void)state;
    assert_folds("'/etc/' + name", "'/etc/?'");
    assert_folds("f'a{b}c'", "'a?c'");
    assert_folds("'a' * 1000", "'?'");
}

static void templates_are_filled(void **state)
{
    (void)state;
    assert_folds("f\"{'sys'}tem\"", "'system'");
    assert_folds("'%s-%d%%' % ('a', 1)", "'a-1%'");
    assert_folds("'{1}{x}{0}'.format('a', 'b', x='c')", "'bca'");
    assert_folds("'.'.join(['a', 'b'])", "'a.b'");
}

static void string_methods_are_applied(void **state)
{
    (void)state;
    assert_folds("' Ab '.strip().lower()", "'ab'");
    assert_folds("'xax'.lstrip('x').upper()", "'AX'");
    assert_folds("'a-b'.replace('-', '_')", "'a_b'");
    assert_folds("b'a'.decode('utf-8')", "'a'");
}

static void other_methods_give_nothing_known(void **state)
{
    (void)state;
    assert_folds("'a'.title()", "...");
    assert_folds("'aa'.replace('a', 'b', 1)", "...");
    assert_folds("b'a'.decode('rot13')", "...");
}

static void slices_follow_python(void **state)
{
    (void)state;
    assert_folds("'metsys'[::-1]", "'system'");
    assert_folds("'abcd'[1:-1]", "'bc'");
    assert_folds("'abcd'[-1]", "'d'");
    assert_folds("'abcd'[n:]", "'?'");
}

static void a_variable_has_the_values_of_all_its_bindings(void **state)
{
    (void)state;
    assert_folds("a = 'x'\na = 'y'\na", "'x'|'y'");
    assert_folds("for a in ('x', f()): pass\na", "'x'|...");
    assert_folds("a", "...");
}

static void updates_are_applied_in_source_order(void **state)
{
    (void)state;
    assert_folds("s = 'sys'\ns += 'tem'\ns", "'system'|'?tem'|'sys'");
}

static void variables_that_define_each_other_are_open(void **state)
{
    (void)state;
    assert_folds("a = b\nb = a\na", "...");
}

static void a_function_may_be_anyones(void **state)
{
    (void)state;
    assert_folds("chr(95)", "'_'|...");
    assert_folds("input()", "'?'|...");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(literals_are_decoded),
        cmocka_unit_test(texts_are_added_and_repeated),
        cmocka_unit_test(a_part_that_is_not_known_is_a_gap),
        cmocka_unit_test(templates_are_filled),
        cmocka_unit_test(string_methods_are_applied),
        cmocka_unit_test(other_methods_give_nothing_known),
        cmocka_unit_test(slices_follow_python),
        cmocka_unit_test(a_variable_has_the_values_of_all_its_bindings),
        cmocka_unit_test(updates_are_applied_in_source_order),
        cmocka_unit_test(variables_that_define_each_other_are_open),
        cmocka_unit_test(a_function_may_be_anyones),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
