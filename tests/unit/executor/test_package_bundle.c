/* What a subverted installer could hand to the cache. */
#include "tests/unit/unit.h"

#include "executor/packages/bundle.h"

static bool accepts(const char *files, const char *content)
{
    AUTO_FREE char *text = xasprintf("{\"packages\": [], \"files\": [%s]}", files);
    struct package_bundle bundle = {bytes_of(text), bytes_of(content)};
    struct error err;
    AUTO_JSON json_t *listing = bundle_read_listing(&bundle, &err);

    return listing != NULL;
}

static void paths_stay_inside_the_tree(void **state)
{
    static const char *const paths[] = {"",   "/a",   "..",  "../about.json", "a/../../b",
                                        "a/", "a//b", "./a", "a\\u0000b"};

    (void)state;
    assert_true(accepts("[\"a/..b/c\", 0, false]", ""));
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        AUTO_FREE char *file = xasprintf("[\"%s\", 0, false]", paths[i]);

        assert_false(accepts(file, ""));
    }
}

static void sizes_add_up_to_the_content(void **state)
{
    (void)state;
    assert_true(accepts("[\"a\", 1, true], [\"b\", 2, false]", "abc"));
    assert_false(accepts("[\"a\", 4, false]", "abc"));
    assert_false(accepts("[\"a\", 2, false]", "abc"));
    assert_false(accepts("[\"a\", -1, false], [\"b\", 4, false]", "abc"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_stay_inside_the_tree),
        cmocka_unit_test(sizes_add_up_to_the_content),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
