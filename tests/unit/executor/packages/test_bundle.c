/* What a subverted installer could hand to the cache. */
#include "tests/unit/unit.h"

#include "executor/packages/bundle.h"

static bool accepts(const char *files, const char *content)
{
    AUTO_FREE char *text = xasprintf("{\"packages\": [], \"files\": [%s]}", files);
    struct package_bundle bundle = {bytes_of(text), bytes_of(content)};
    struct error err;
    CLEANUP(bundle_listing_release) struct bundle_listing listing = {0};

    return bundle_read_listing(&bundle, &listing, &err) == 0;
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

static void a_folder_takes_one_block_however_many_files_it_has(void **state)
{
    static const char text[] =
        "{\"packages\": [], \"files\": [[\"a/b/c\", 0, false], [\"a/b/d\", 1, false]]}";
    CLEANUP(bundle_listing_release) struct bundle_listing listing = {0};
    struct error err;

    (void)state;
    assert_int_equal(
        bundle_read_listing(&(struct package_bundle){bytes_of(text), bytes_of("x")}, &listing, &err), 0);
    assert_int_equal(bundle_disk_bytes(&listing), (2 + 2) * 4096);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_stay_inside_the_tree),
        cmocka_unit_test(sizes_add_up_to_the_content),
        cmocka_unit_test(a_folder_takes_one_block_however_many_files_it_has),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
