#include "doctor/doctor.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/io.h"
#include "common/log.h"
#include "common/text.h"
#include "config/config.h"
#include "config/schema.h"
#include "doctor/advice.h"
#include "doctor/protections.h"
#include "executor/backends/backend.h"

static json_t *check_backend(const json_t *profile, const char *name)
{
    AUTO_JSON json_t *changed = json_deep_copy(profile);
    struct error err;

    if (strcmp(json_get_string(profile, "backend"), name) != 0)
        json_object_update_new(changed, json_pack("{ss sn}", "backend", name, "image"));
    const struct backend *backend = backend_find(changed, &err);
    bool usable = backend && backend->check(changed, &err) == 0;

    return json_pack("{ss sb so?}", "name", name, "usable", usable, "reason",
                     usable ? NULL : json_text(bytes_of(err.message)));
}

/* The one in use was tried for real, so its probes outrank the quick look. */
static json_t *check_backends(const json_t *profile, json_t *failure)
{
    json_t *found = json_array();

    for (const char *const *name = backend_names; *name; name++) {
        if (json_is_string(failure) && strcmp(json_get_string(profile, "backend"), *name) == 0)
            json_array_append_new(found,
                                  json_pack("{ss sb sO}", "name", *name, "usable", false, "reason", failure));
        else
            json_array_append_new(found, check_backend(profile, *name));
    }
    return found;
}

static void add_advice(json_t *texts, const char *topic)
{
    AUTO_CLOSE int root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    const char *text = advice_find(topic, root_fd);

    if (text)
        json_object_set_new(texts, topic, json_string(text));
}

static json_t *probe_in(const char *state, const char *name, const json_t *profile, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/profile.yaml", state);
    AUTO_JSON json_t *config = json_pack("{s{sO}}", "profiles", name, profile);
    AUTO_BUFFER struct buffer text = {0};
    struct client_options options = {.pipeline = {.state = state, .config = path, .no_gate = true}};

    json_append(&text, config);
    if (io_create_file(AT_FDCWD, path, buffer_bytes(&text), S_IRUSR, err) < 0)
        return NULL;
    AUTO_CLIENT struct client *client = client_open(&options, err);
    return client ? protections_probe(client, profile, path, err) : NULL;
}

/* With nothing of the config but the profile, so that probes reach no real socket, quota or audit log. */
static json_t *run_probes(const char *name, const json_t *profile, struct error *err)
{
    const char *parent = getenv("TMPDIR");
    AUTO_FREE char *state = xasprintf("%s/lockgate-doctor-XXXXXX", parent && *parent ? parent : "/tmp");

    if (!mkdtemp(state)) {
        error_format_system(err, "make %s", state);
        return NULL;
    }
    json_t *found = probe_in(state, name, profile, err);
    io_remove_tree(state);
    return found;
}

static json_t *examine(const char *name, const json_t *profile)
{
    struct error err;
    json_t *protections = run_probes(name, profile, &err);
    json_t *failure = protections ? json_null() : json_text(bytes_of(err.message));
    json_t *advice = json_object();
    bool healthy = protections;
    json_t *protection;
    size_t index;

    if (!protections)
        add_advice(advice, ADVICE_START);
    json_array_foreach (protections, index, protection) {
        healthy &= json_get_bool(protection, "on");
        add_advice(advice, json_get_string(protection, "fix"));
    }
    return json_pack("{sb ss sO sO so so so so}", "healthy", healthy, "profile", name, "backend",
                     json_object_get(profile, "backend"), "python", json_object_get(profile, "python"),
                     "failure", failure, "protections", protections ? protections : json_array(), "backends",
                     check_backends(profile, failure), "advice", advice);
}

static void print_report(json_t *report)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer shown = {0};
    const char *topic;
    json_t *item;
    size_t index;

    buffer_printf(&text, "Profile %s: %s on the %s back end\n\n", json_get_string(report, "profile"),
                  json_get_string(report, "python"), json_get_string(report, "backend"));
    if (*json_get_string(report, "failure"))
        buffer_printf(&text, "No job can run: %s\n", json_get_string(report, "failure"));
    json_array_foreach (json_object_get(report, "protections"), index, item)
        buffer_printf(&text, "  %-3s  %-13s %s\n", json_get_bool(item, "on") ? "on" : "OFF",
                      json_get_string(item, "name"), json_get_string(item, "purpose"));
    buffer_append_string(&text, "\nBack ends\n\n");
    json_array_foreach (json_object_get(report, "backends"), index, item)
        buffer_printf(
            &text, "  %-11s %s%s\n", json_get_string(item, "name"),
            json_get_bool(item, "usable") ? "usable" : "not usable: ", json_get_string(item, "reason"));
    json_object_foreach (json_object_get(report, "advice"), topic, item)
        buffer_printf(&text, "\n%s\n", json_string_value(item));
    if (json_get_bool(report, "healthy"))
        buffer_append_string(&text, "\nEvery protection is on.\n");
    text_append_printable(&shown, buffer_bytes(&text), true);
    fputs(shown.data, stdout);
}

int doctor_run(const struct pipeline_options *options, const char *name, bool as_json)
{
    struct error err;
    AUTO_SETTINGS struct settings *settings = config_load(options, &err);

    if (settings && !name)
        name = MAP_FIND(settings->profiles, "default") ? "default" : settings->profiles.items[0].name;
    const struct profile *profile = settings ? config_find_profile(settings, name, &err) : NULL;
    if (!profile)
        return command_fail(EXIT_USAGE, "%s", err.message);

    AUTO_JSON json_t *written = fields_write(profile_fields, profile, json_object());
    AUTO_JSON json_t *report = examine(name, written);
    if (as_json) {
        json_dumpf(report, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
        putchar('\n');
    } else {
        print_report(report);
    }
    return json_get_bool(report, "healthy") ? EXIT_SUCCESS : EXIT_FAILURE;
}
