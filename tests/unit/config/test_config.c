#include "tests/unit/unit.h"

#include <string.h>

#include "config/config.h"
#include "config/schema.h"

/* As the file /etc/lockgate/c.yaml. */
static struct settings *resolve(const char *text, struct pipeline_options flags, struct error *err)
{
    AUTO_YAML struct yaml_item *tree = yaml_tree_parse("c.yaml", bytes_of(text), err);

    assert_non_null(tree);
    flags.state = "/state";
    return config_resolve(tree, "/etc/lockgate", &flags, err);
}

static struct settings *load(const char *text)
{
    struct error err;
    struct settings *settings = resolve(text, (struct pipeline_options){0}, &err);

    if (!settings)
        fail_msg("%s", err.message);
    return settings;
}

static void assert_refused(const char *text, const char *message)
{
    struct error err;

    assert_null(resolve(text, (struct pipeline_options){0}, &err));
    assert_string_equal(err.message, message);
}

static void an_empty_file_gives_one_tenant_and_one_profile_with_the_defaults(void **state)
{
    AUTO_SETTINGS struct settings *settings = load("{}");
    const struct profile *profile = MAP_FIND(settings->profiles, "default");
    const struct tenant_settings *tenant = MAP_FIND(settings->tenants, "local");

    (void)state;
    assert_true(settings->gate && settings->slots > 0 && profile->workspace_imports);
    assert_string_equal(settings->server_key, "/state/server.key");
    assert_int_equal(profile->backend, BACKEND_NATIVE);
    assert_int_equal(profile->limits.memory_mib, 512);
    assert_null(profile->network);
    assert_null(profile->rules);
    assert_string_equal(tenant->rules, "default");
    assert_string_equal(tenant->jobs.items[0], "ipc:///state/jobs.sock");
    assert_true(tenant->user_quota.cpu_window == 3600);
}

static void a_section_that_is_switched_on_gets_its_own_defaults(void **state)
{
    AUTO_SETTINGS struct settings *settings =
        load("profiles: {p: {network: {ca_file: ca.pem}, packages: ~}}");

    (void)state;
    assert_int_equal(settings->profiles.items[0].network->connections, 256);
    assert_string_equal(settings->profiles.items[0].network->ca_file, "/etc/lockgate/ca.pem");
    assert_null(settings->profiles.items[0].packages);
}

static void a_profile_inherits_limits_that_come_later_in_the_file(void **state)
{
    AUTO_SETTINGS struct settings *settings =
        load("profiles: {own: {limits: {processes: 7}}, plain: {}}\nlimits: {processes: 9, memory_mib: 99}");

    (void)state;
    assert_int_equal(MAP_FIND(settings->profiles, "own")->limits.processes, 7);
    assert_int_equal(MAP_FIND(settings->profiles, "own")->limits.memory_mib, 99);
    assert_int_equal(MAP_FIND(settings->profiles, "plain")->limits.processes, 9);
}

static void a_value_and_its_ceiling_follow_the_one_that_was_given(void **state)
{
    AUTO_SETTINGS struct settings *settings = load(
        "limits: {timeout: 400}\nsessions: {max_lifetime: 5}\nprofiles: {p: {limits: {max_timeout: 350}}}");

    (void)state;
    assert_true(settings->limits.max_timeout == 400);
    assert_true(settings->sessions.lifetime == 5);
    assert_true(settings->profiles.items[0].limits.timeout == 350);
    assert_refused("limits: {timeout: 9, max_timeout: 5}",
                   "c.yaml:1:19: \"timeout\" is above \"max_timeout\"");
}

static void a_mistake_is_placed_and_gets_a_suggestion(void **state)
{
    (void)state;
    assert_refused("queue: {job: 1}", "c.yaml:1:9: unknown key \"job\" (did you mean \"jobs\"?)");
    assert_refused("profiles: {p: {backend: gviser}}",
                   "c.yaml:1:25: unknown value \"gviser\" (did you mean \"gvisor\"?)");
    assert_refused("tenants: {t: {profiles: [default, defalt]}}",
                   "c.yaml:1:35: unknown profile \"defalt\" (did you mean \"default\"?)");
}

static void flags_override_the_file(void **state)
{
    struct pipeline_options flags = {.rules = "/flag.yaml", .backend = "runc", .slots = "3", .no_gate = true};
    struct error err;
    AUTO_SETTINGS struct settings *settings =
        resolve("slots: 1\ntenants: {t: {rules: own.yaml}}\nprofiles: {p: {backend: gvisor}}", flags, &err);

    (void)state;
    assert_false(settings->gate);
    assert_int_equal(settings->slots, 3);
    assert_string_equal(settings->tenants.items[0].rules, "/flag.yaml");
    assert_int_equal(settings->profiles.items[0].backend, BACKEND_RUNC);
}

static void a_workspace_has_wider_limits_only_where_all_are_silent(void **state)
{
    AUTO_SETTINGS struct settings *settings =
        load("profiles: {plain: {}, silent: {workspace: true, network: {upload_mib: 1}},\n"
             "           own: {workspace: true, limits: {memory_mib: 512}}}\nlimits: {processes: 64}");
    const struct profile *silent = MAP_FIND(settings->profiles, "silent");

    (void)state;
    assert_int_equal(silent->limits.memory_mib, 2048);
    assert_int_equal(silent->limits.disk_mib, 1024);
    assert_int_equal(silent->limits.processes, 64);
    assert_int_equal(silent->network->connections, 4096);
    assert_int_equal(silent->network->upload_mib, 1);
    assert_int_equal(MAP_FIND(settings->profiles, "own")->limits.memory_mib, 512);
    assert_int_equal(MAP_FIND(settings->profiles, "plain")->limits.disk_mib, 256);
}

static void the_workspace_flag_changes_only_the_default_profile(void **state)
{
    const struct pipeline_options flags = {.workspace = true};
    struct error err;
    AUTO_SETTINGS struct settings *named = resolve("profiles: {a: {}, default: {}}", flags, &err);
    AUTO_SETTINGS struct settings *unnamed = resolve("profiles: {a: {}, b: {}}", flags, &err);

    (void)state;
    assert_true(!named->profiles.items[0].workspace && named->profiles.items[1].workspace);
    assert_true(unnamed->profiles.items[0].workspace && !unnamed->profiles.items[1].workspace);
    assert_int_equal(named->profiles.items[1].limits.processes, 256);
}

static void the_workspace_pack_stands_in_only_for_rules_that_nobody_named(void **state)
{
    static const struct {
        const char *config;
        const char *flag;
        const char *expected[MAX_JOB_RULE_SETS];
    } cases[] = {
        {"profiles: {p: {workspace: true}}", NULL, {"workspace"}},
        {"profiles: {p: {workspace: true, rules: /own}}", NULL, {"workspace", "/own"}},
        {"profiles: {p: {workspace: true}}", "default", {"default"}},
        {"profiles: {p: {workspace: true}}\nrules: default", NULL, {"default"}},
        {"profiles: {p: {workspace: true}}\ntenants: {t: {rules: default}}", NULL, {"default"}},
        {"profiles: {p: {}, q: {workspace: true}}", NULL, {"default"}},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        AUTO_SETTINGS struct settings *settings =
            resolve(cases[i].config, (struct pipeline_options){.rules = cases[i].flag}, &err);
        const char *names[MAX_JOB_RULE_SETS];
        size_t count = settings_job_rules(settings->tenants.items, settings->profiles.items, names);

        assert_int_equal(count, cases[i].expected[1] ? 2 : 1);
        for (size_t j = 0; j < count; j++) {
            assert_string_equal(names[j], cases[i].expected[j]);
            assert_true(texts_contain(settings_rule_names(settings, &settings->memory), names[j]));
        }
    }
}

static void the_workspace_pack_is_neither_loaded_unasked_nor_set_by_a_file(void **state)
{
    AUTO_SETTINGS struct settings *settings = load("{}");
    struct error err;

    (void)state;
    assert_false(texts_contain(settings_rule_names(settings, &settings->memory), "workspace"));
    assert_null(resolve("tenants: {t: {workspace_rules: audit}}", (struct pipeline_options){0}, &err));
    assert_non_null(strstr(err.message, "unknown key"));
}

static void only_a_workspace_takes_a_root(void **state)
{
    AUTO_SETTINGS struct settings *settings = load("profiles: {p: {workspace: true, root: image}}");

    (void)state;
    assert_string_equal(settings->profiles.items[0].root, "/etc/lockgate/image");
    assert_string_equal(settings->profiles.items[0].python, "python3");
    assert_refused("profiles: {p: {root: image}}",
                   "c.yaml:1:22: only a workspace takes a \"root\" (add `workspace: true`)");
}

static void written_settings_read_back_the_same_as_a_share_and_as_a_file(void **state)
{
    AUTO_SETTINGS struct settings *settings =
        load("limits: {cpus: 0.5}\nmetrics: 127.0.0.1:9464\naudit: {writer: a}\n"
             "profiles: {p: {backend: runc, disable: pid, network: {allow: \"a.org:443\"}, packages: {}}}\n"
             "tenants: {a: {push: [], quota: {rate: 2.5}}, b: {}}");
    AUTO_JSON json_t *written = fields_write(config_fields, settings, json_object());
    AUTO_BUFFER struct buffer text = {0};
    struct error err;

    (void)state;
    json_append(&text, written);
    struct settings *copies[] = {settings_read(written, &err), load(text.data)};
    for (size_t i = 0; i < COUNT_OF(copies); i++) {
        AUTO_JSON json_t *again = fields_write(config_fields, copies[i], json_object());

        assert_true(json_equal(written, again));
        assert_true(copies[i]->tenants.items[0].quota.rate == 2.5);
        settings_release(&copies[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_file_gives_one_tenant_and_one_profile_with_the_defaults),
        cmocka_unit_test(a_section_that_is_switched_on_gets_its_own_defaults),
        cmocka_unit_test(a_profile_inherits_limits_that_come_later_in_the_file),
        cmocka_unit_test(a_value_and_its_ceiling_follow_the_one_that_was_given),
        cmocka_unit_test(a_mistake_is_placed_and_gets_a_suggestion),
        cmocka_unit_test(flags_override_the_file),
        cmocka_unit_test(a_workspace_has_wider_limits_only_where_all_are_silent),
        cmocka_unit_test(the_workspace_flag_changes_only_the_default_profile),
        cmocka_unit_test(the_workspace_pack_stands_in_only_for_rules_that_nobody_named),
        cmocka_unit_test(the_workspace_pack_is_neither_loaded_unasked_nor_set_by_a_file),
        cmocka_unit_test(only_a_workspace_takes_a_root),
        cmocka_unit_test(written_settings_read_back_the_same_as_a_share_and_as_a_file),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
