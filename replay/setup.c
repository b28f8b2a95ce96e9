#include "replay/setup.h"

#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/rules/rule_set.h"
#include "common/clock.h"
#include "common/paths.h"
#include "common/process.h"
#include "config/config.h"
#include "config/rule_sources.h"
#include "config/schema.h"
#include "replay/namespace/namespace_call.h"
#include "replay/vm/observed_image.h"
#include "service/survey/backend_survey.h"
#include "service/survey/package_survey.h"

#define HOST_PYTHON "/usr/bin/python3"
#define KVM_PATH "/dev/kvm"
#define PROFILE_NAME "default"

enum {
    /* One for the attack, one for its neighbour. */
    SERVICE_SLOTS = 2,
    /* The limits leave this much beyond what the service may give its jobs. */
    SPARE_MEMORY_MIB = 2048,
    SPARE_PROCESSES = 1024,
    /* More for a container engine, whose store is in memory and holds the image twice while it loads. */
    ENGINE_MEMORY_MIB = 1024,
    ENGINE_THREADS = 1024,
    IMAGE_COPIES = 2,
    SNAPSHOT_SPACE_MIB = 4096,
    SCRIPT_EXIT_TIMEOUT_MS = 60 * MS_PER_SECOND
};

const json_t *setup_profile(const struct replay_setup *setup)
{
    return json_object_get(json_object_get(setup->config, "profiles"), PROFILE_NAME);
}

/* The operator's interpreter, on the host. It is given nothing of any case. */
static json_t *locate_python(const struct replay_setup *setup, struct error *err)
{
    AUTO_FREE char *script = xasprintf("%s/locate.py", setup->data);
    AUTO_BUFFER struct buffer text = {0};
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0) {
        error_format_system(err, "make a pipe");
        return NULL;
    }
    AUTO_CLOSE int output_fd = ends[0];
    struct process_plan plan = {
        .arguments = (const char *[]){setup->python, "-B", "-E", "-s", script, NULL},
        .environment = (const char *const *)environ,
        .fds = {PROCESS_NO_FD, ends[1], STDERR_FILENO, PROCESS_NO_FD},
    };
    pid_t pid = process_start(&plan, err);
    close(ends[1]);
    if (pid < 0)
        return NULL;
    int got = buffer_read_fd(&text, output_fd, err);
    json_t *answer = process_wait(pid, SCRIPT_EXIT_TIMEOUT_MS) == 0 && got == 0
                         ? json_parse(buffer_bytes(&text), err)
                         : NULL;
    if (!answer)
        error_format(err, 0, "%s cannot run %s (it needs Python 3.9 or later)", setup->python, script);
    return answer;
}

static void add_exposed(struct replay_setup *setup, const char *path)
{
    *ARENA_APPEND(&setup->memory, &setup->exposed) = arena_printf(&setup->memory, "%s", path);
}

static int expose(struct replay_setup *setup, const char *path, struct error *err)
{
    AUTO_FREE char *real = realpath(path, NULL);

    if (!real)
        return error_system(err, "cannot show %s in the test namespace", path);
    if (strcmp(real, "/") == 0)
        return error_set(err, "the test namespace never shows the host's whole root");
    add_exposed(setup, real);
    /* The config names it as it was written, perhaps through a link. */
    if (*path == '/' && !strstr(path, "/..") && strcmp(path, real) != 0)
        add_exposed(setup, path);
    return 0;
}

static int expose_lockgate(struct replay_setup *setup, struct error *err)
{
    AUTO_FREE char *data = paths_data(".", err);
    CLEANUP(globfree) glob_t entries = {0};

    if (!data || !(setup->binary = arena_take(&setup->memory, paths_executable(err))) ||
        !(setup->data = arena_take(&setup->memory, paths_data("replay", err))) ||
        expose(setup, setup->binary, err) < 0 || expose(setup, data, err) < 0)
        return -1;
    /* In a build, these are links into the source tree. */
    AUTO_FREE char *pattern = xasprintf("%s/*", data);
    glob(pattern, 0, NULL, &entries);
    for (size_t i = 0; i < entries.gl_pathc; i++)
        if (access(entries.gl_pathv[i], F_OK) == 0 && expose(setup, entries.gl_pathv[i], err) < 0)
            return -1;
    return 0;
}

static int expose_listed(struct replay_setup *setup, const char *list, struct error *err)
{
    AUTO_FREE char *copy = list ? xstrdup(list) : NULL;

    for (char *rest = copy, *path; (path = strsep(&rest, ":"));)
        if (expose(setup, path, err) < 0)
            return -1;
    return 0;
}

/* A profile with an image has its interpreter there, so the control then uses the host's. */
static int choose_python(struct replay_setup *setup, const struct profile *profile, json_t *written,
                         struct error *err)
{
    bool in_image = backend_has_image(profile->backend);

    setup->python = in_image ? HOST_PYTHON : profile->python;
    AUTO_JSON json_t *found = locate_python(setup, err);
    if (!found)
        return -1;
    /* It may have been a wrapper script. */
    setup->python = arena_printf(&setup->memory, "%s", json_get_string(found, "executable"));
    if (!in_image)
        json_object_set(written, "python", json_object_get(found, "executable"));
    const json_t *paths = json_object_get(found, "paths");
    for (size_t i = 0; i < json_array_size(paths); i++)
        add_exposed(setup, json_string_value(json_array_get(paths, i)));
    return 0;
}

/* Jobs then run on a copy of the image, through which the judge can see them. */
static int add_observer(struct replay_setup *setup, const char *image, json_t *written, struct error *err)
{
    if (!image || !*image)
        return error_set(err, "name an image with --image or `image:` (`lockgate image build` makes one)");
    if (temporary_folder_make(&setup->temporary, err) < 0)
        return -1;
    const char *copy = arena_printf(&setup->memory, "%s/observed.img", setup->temporary.path);
    if (observed_image_write(image, copy, setup->observer_key, err) < 0)
        return -1;
    setup->is_vm = true;
    add_exposed(setup, copy);
    return json_object_set_new(written, "image", json_text(bytes_of(copy)));
}

static int add_engine(struct replay_setup *setup, const struct profile *profile, json_t *written,
                      struct error *err)
{
    if (temporary_folder_make(&setup->temporary, err) < 0 ||
        engine_image_save(&setup->engine, profile, setup->temporary.path, &setup->memory, err) < 0)
        return error_prefix(err, "cannot replay on docker");
    add_exposed(setup, setup->engine.archive);
    setup->limits.memory_mib += ENGINE_MEMORY_MIB + IMAGE_COPIES * setup->engine.size_mib;
    setup->limits.processes += ENGINE_THREADS;
    return json_object_set_new(written, "image", json_string(ENGINE_IMAGE_NAME));
}

static int add_rule_set(struct replay_setup *setup, const char *rules, struct error *err)
{
    if (!rules || !*rules)
        return 0;
    struct texts sources = rule_sources_split(rules, &setup->memory);
    json_t *set = rule_set_load_all(sources, err);
    if (!set)
        return -1;
    json_array_append_new(setup->rule_sets, set);
    FOR_EACH (source, sources)
        if (**source == '/' && expose(setup, *source, err) < 0)
            return -1;
    return 0;
}

static int expose_profile_files(struct replay_setup *setup, const struct profile *profile, struct error *err)
{
    const char *const paths[] = {
        profile->root,
        profile->network ? profile->network->ca_file : NULL,
        profile->packages ? profile->packages->ca_file : NULL,
        profile->packages ? profile->packages->constraints : NULL,
    };

    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (paths[i] && *paths[i] && expose(setup, paths[i], err) < 0)
            return -1;
    return 0;
}

/* Where there is no KVM, the service says so. */
static int expose_runtime(struct replay_setup *setup, const struct profile *profile, struct error *err)
{
    if (backend_is_vm(profile->backend) && !profile->emulate && access(KVM_PATH, F_OK) == 0)
        add_exposed(setup, KVM_PATH);
    return profile->runtime && *profile->runtime == '/' ? expose(setup, profile->runtime, err) : 0;
}

/* What only a test namespace with a service needs. */
static int prepare_back_end(struct replay_setup *setup, const struct profile *profile, json_t *written,
                            struct error *err)
{
    if (expose_runtime(setup, profile, err) < 0)
        return -1;
    if (backend_is_vm(profile->backend))
        return add_observer(setup, profile->image, written, err);
    return profile->backend == BACKEND_DOCKER ? add_engine(setup, profile, written, err) : 0;
}

static json_t *write_profile(const struct profile *profile, const char *disable)
{
    json_t *written = fields_write(profile_fields, profile, json_object());
    AUTO_FREE char *layers = disable ? xstrdup(disable) : NULL;

    for (char *rest = layers, *layer; (layer = strsep(&rest, ","));)
        if (!member_is(written, "disable", layer))
            json_array_append_new(json_object_get(written, "disable"), json_text(bytes_of(layer)));
    return written;
}

/* A mistake would otherwise show only in the log of a service inside a test namespace. */
static int check_profile(const json_t *profile, struct settings **full, struct error *err)
{
    AUTO_JSON json_t *config = json_pack("{s:{s:O}}", "profiles", PROFILE_NAME, profile);
    AUTO_BUFFER struct buffer text = {0};

    json_append(&text, config);
    AUTO_YAML struct yaml_item *tree = yaml_tree_parse("", buffer_bytes(&text), err);
    AUTO_SETTINGS struct settings *resolved =
        tree ? config_resolve(tree, "/", &(struct pipeline_options){.state = "/state"}, err) : NULL;
    if (resolved && full)
        *full = settings_hold(resolved);
    if (resolved)
        return 0;
    /* The position is in a text that nobody has seen. */
    AUTO_FREE char *message = xstrdup(err->message);
    return error_set(err, "%s", message + strspn(message, ":0123456789 "));
}

/* The service would not start with such a profile, and then no case could run. NULL if it can be given. */
static const char *why_not_offered(const struct profile *full)
{
    AUTO_ARENA struct arena memory = {0};
    AUTO_JSON json_t *answer = NULL;

    if (backend_check_network(full, IGNORE_ERROR) < 0)
        return "this back end or profile cannot offer its network or packages";
    if (full->packages && !(answer = package_survey(full, &(struct survey){0}, &memory, IGNORE_ERROR)))
        return "the interpreter cannot install its packages (does it have pip?)";
    return NULL;
}

/* A namespace_work: the profile names files to read and an interpreter to run, and a case has chosen it. */
static int try_profile(const void *profile, struct error *err)
{
    AUTO_SETTINGS struct settings *full = NULL;

    if (check_profile(profile, &full, err) < 0) {
        test_namespace_report(STDOUT_FILENO,
                              json_pack("{s:o}", "mistake", json_text(bytes_of(err->message))));
        return 0;
    }
    test_namespace_report(STDOUT_FILENO,
                          json_pack("{s:s*}", "skipped", why_not_offered(full->profiles.items)));
    return 0;
}

/* Cases that change the profile in the same way share one. */
static int add_case_profile(struct replay_setup *setup, struct replay_case *tried, struct error *err)
{
    json_t *fields = tried->fields;
    json_t *profiles = json_object_get(setup->config, "profiles");
    AUTO_JSON json_t *wanted = json_deep_copy(setup_profile(setup));
    AUTO_JSON json_t *changes = json_deep_copy(json_object_get(fields, "profile"));

    json_object_update_recursive(wanted, changes);
    JSON_FOR_EACH_MEMBER (name, profile, profiles)
        if (json_equal(profile, wanted))
            return json_object_set_new(fields, "profile_name", json_string(name));

    struct test_namespace_plan plan = {.exposed = setup->exposed, .limits = setup->limits};
    AUTO_JSON json_t *answers = namespace_call(&plan, try_profile, wanted, err);
    const json_t *answer = json_array_get(answers, 0);
    if (!answers)
        return -1;
    if (json_object_get(answer, "mistake"))
        return error_set(err, "%s:%lld: profile: %s", tried->file, tried->line,
                         json_get_string(answer, "mistake"));
    if (json_object_get(answer, "skipped")) {
        tried->skipped = arena_printf(&setup->memory, "%s", json_get_string(answer, "skipped"));
        memset(tried->pending, 0, sizeof(tried->pending));
        return 0;
    }
    json_object_set_new(fields, "profile_name", json_sprintf("case-%zu", json_object_size(profiles)));
    return json_object_set(profiles, json_get_string(fields, "profile_name"), wanted);
}

static int make_config(struct replay_setup *setup, const struct setup_options *options, struct error *err)
{
    AUTO_SETTINGS struct settings *settings = config_load(&options->pipeline, err);
    const struct tenant_settings *tenant =
        settings ? config_pick_tenant(settings, options->tenant, err) : NULL;

    if (!tenant)
        return -1;
    const char *first = tenant->profiles.items[0];
    const char *name = options->profile ? options->profile : first;
    if (!texts_contain(tenant->profiles, name))
        return error_set(err, "the tenant has no profile \"%s\" (its first is \"%s\")", name, first);

    const struct profile *profile = MAP_FIND(settings->profiles, name);
    json_t *written = write_profile(profile, options->disable);
    const char *rules[MAX_JOB_RULE_SETS];
    settings_job_rules(tenant, profile, rules);
    setup->is_workspace = profile->workspace;
    setup->config = json_pack("{s:i, s:i, s:o, s:{s:o}}", "version", 1, "slots", SERVICE_SLOTS, "rules",
                              json_text(bytes_of(rules[0])), "profiles", PROFILE_NAME, written);
    if (profile->snapshot && (backend_is_vm(profile->backend) || profile->backend == BACKEND_GVISOR))
        setup->snapshot_mib = SNAPSHOT_SPACE_MIB;
    setup->limits.memory_mib =
        SPARE_MEMORY_MIB + setup->snapshot_mib + SERVICE_SLOTS * profile->limits.memory_mib;
    setup->limits.processes = SPARE_PROCESSES + SERVICE_SLOTS * profile->limits.processes;
    if (check_profile(written, NULL, err) < 0 || choose_python(setup, profile, written, err) < 0 ||
        expose_profile_files(setup, profile, err) < 0)
        return -1;
    if (options->runs_jobs && prepare_back_end(setup, profile, written, err) < 0)
        return -1;
    if (!options->pipeline.no_gate)
        return add_rule_set(setup, rules[0], err) < 0 ? -1 : add_rule_set(setup, profile->rules, err);
    json_object_del(setup->config, "rules");
    json_object_del(written, "rules");
    return 0;
}

int setup_prepare(struct replay_setup *setup, const struct setup_options *options, struct error *err)
{
    setup->rule_sets = json_array();
    setup->hosts = json_array();
    if (expose_lockgate(setup, err) < 0 || expose_listed(setup, options->expose, err) < 0)
        return -1;
    return make_config(setup, options, err);
}

int setup_add_cases(struct replay_setup *setup, struct case_list *cases, struct error *err)
{
    FOR_EACH (entry, *cases) {
        json_array_extend(setup->hosts, json_object_get(entry->fields, "hosts"));
        case_fit_to_profile(entry, setup->is_workspace, member_is(setup_profile(setup), "backend", "docker"));
        if (!entry->skipped && json_object_get(entry->fields, "profile") &&
            add_case_profile(setup, entry, err) < 0)
            return -1;
    }
    return 0;
}

void setup_release(struct replay_setup *setup)
{
    temporary_folder_remove(&setup->temporary);
    arena_release(&setup->memory);
    json_decref(setup->rule_sets);
    json_decref(setup->config);

    json_decref(setup->hosts);
}
