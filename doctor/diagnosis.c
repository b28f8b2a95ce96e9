#include "doctor/diagnosis.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "clients/c/client.h"
#include "common/io.h"
#include "common/log.h"
#include "common/paths.h"
#include "common/text.h"
#include "config/config.h"
#include "config/schema.h"
#include "config/upstream_proxy.h"
#include "doctor/advice.h"
#include "executor/sandbox/programs.h"
#include "service/kernel.h"
#include "service/survey/backend_survey.h"

enum {
    PROBE_MEMORY_MIB = 64
};
#define PROBE_TIMEOUT_SECONDS 0.2

enum scope {
    EVERYWHERE,
    IN_WORKSPACES,
    OUTSIDE_WORKSPACES,
};

static const struct protection {
    const char *name;
    const char *purpose;
    const char *missing; /* a pattern for its names in a reply's sandbox.missing */
    const char *fix;
    enum status status; /* how its probe must end; with STATUS_OK, by printing "on" */
    bool unprobed;      /* a job cannot see it, so the supervisor's word counts */
    bool native_only;   /* another back end has a wall of its own in this place */
    enum scope scope;
} protections[] = {
    {"namespaces", "its own users, mounts, IPC and host name", .native_only = true},
    {"pid", "sees no other process", "pid", .native_only = true},
    {"network", "an empty network of its own", "network", .native_only = true},
    {"root", "a read-only root without the host's files", .missing = "root"},
    {"uid", "a user that owns nothing on the host", "uid", "uid", .unprobed = true},
    {"capabilities", "no privileges, and no way to gain any", .native_only = true},
    {"seccomp", "only listed system calls", "seccomp", .native_only = true},
    {"landlock", "no program but the interpreter", "landlock", "landlock", .native_only = true,
     .scope = OUTSIDE_WORKSPACES},
    {"landlock", "writes to nothing but scratch space", "landlock", "landlock", .native_only = true,
     .scope = IN_WORKSPACES},
    {"memory", "one memory limit for all its processes", "cgroup[s-]?(memory)", "cgroups",
     .status = STATUS_LIMIT},
    {"processes", "a limit on processes and threads", "cgroup[s-]?(pids)", .fix = "cgroups"},
    {"cpu", "a share of the processors", "cgroup[s-]?(cpu)", "cgroups", .unprobed = true},
    {"disk", "scratch space of a fixed size", .missing = "disk"},
    {"timeout", "an end when its time is up", .status = STATUS_TIMEOUT},
    {"shell", "bash, and programs in scratch space", .fix = "shell", .scope = IN_WORKSPACES},
    {"loopback", "a loopback for its own servers", .scope = IN_WORKSPACES},
    {"setuid", "set-uid files that give nothing", .scope = IN_WORKSPACES},
    {"proc", "a /proc with nothing of the host", .native_only = true, .scope = IN_WORKSPACES},
    {"programs", "a record of the programs that it starts", PROGRAM_RECORD, PROGRAM_RECORD, .unprobed = true,
     .scope = IN_WORKSPACES},
};

struct protection_state {
    const char *name;
    const char *purpose;
    bool on;
    const char *fix; /* a topic of advice.h, or NULL */
};

struct backend_state {
    const char *name;
    bool usable;
    const char *reason; /* NULL when it is */
};

struct diagnosis {
    bool healthy;
    const char *profile;
    enum backend_kind backend;
    const char *python;
    bool workspace;
    const char *root;    /* or NULL */
    const char *failure; /* why no job can run, or NULL */
    struct LIST_OF(struct protection_state) protections;
    struct LIST_OF(struct backend_state) backends;
    json_t *advice; /* by topic */
    struct arena *memory;
};

static const struct field diagnosis_fields[] = {
    FIELD(diagnosis, healthy),
    FIELD(diagnosis, profile),
    FIELD(diagnosis, backend, .names = backend_names),
    FIELD(diagnosis, python),
    FIELD(diagnosis, workspace, .absent = LEFT_OUT),
    FIELD(diagnosis, root, .absent = LEFT_OUT),
    FIELD(diagnosis, failure, .absent = AS_NULL),
    FIELD_LIST(diagnosis, protections,
               FIELDS(FIELD(protection_state, name), FIELD(protection_state, purpose),
                      FIELD(protection_state, on), FIELD(protection_state, fix, .absent = AS_NULL))),
    FIELD_LIST(diagnosis, backends,
               FIELDS(FIELD(backend_state, name), FIELD(backend_state, usable),
                      FIELD(backend_state, reason, .absent = AS_NULL))),
    FIELD(diagnosis, advice),
    {0},
};

static bool has_match(struct texts names, const char *pattern)
{
    FOR_EACH (name, names)
        if (pattern && fnmatch(pattern, *name, FNM_EXTMATCH) == 0)
            return true;
    return false;
}

/* `canary` is a host file that no job should see. */
static json_t *make_request(const struct protection *protection, const struct limits *limits,
                            const char *code, const char *canary)
{
    static const char *const namespaces[] = {"user", "mnt", "ipc", "uts", "pid", "net"};
    long long memory_mib = MIN(PROBE_MEMORY_MIB, limits->memory_mib);
    json_t *env = json_pack("{ss so so so so}", "PROBE", protection->name, "CANARY",
                            json_text(bytes_of(canary)), "MEMORY_MIB", json_sprintf("%lld", memory_mib),
                            "PROCESSES", json_sprintf("%lld", (long long)limits->processes), "DISK_MIB",
                            json_sprintf("%lld", (long long)limits->disk_mib));
    json_t *request = json_pack("{ss so}", "code", protection->unprobed ? "print('on')" : code, "env", env);

    for (size_t i = 0; i < COUNT_OF(namespaces); i++) {
        AUTO_FREE char *path = xasprintf("/proc/self/ns/%s", namespaces[i]);
        AUTO_FREE char *variable = xasprintf("HOST_%s", namespaces[i]);
        char identity[NAME_MAX];
        ssize_t length = readlink(path, identity, sizeof(identity));

        json_object_set_new(env, variable, json_stringn(identity, (size_t)MAX(length, 0)));
    }
    if (protection->status == STATUS_LIMIT)
        json_object_set_new(request, "memory_mib", json_integer(memory_mib));
    if (protection->status == STATUS_TIMEOUT)
        json_object_set_new(request, "timeout", json_real(PROBE_TIMEOUT_SECONDS));
    return request;
}

static struct protection_state state_of(const struct protection *protection, const struct result *result,
                                        const struct profile *profile)
{
    bool held = protection->status == STATUS_OK ? strcmp(result->stdout.data, "on\n") == 0
                                                : result->status == protection->status;
    bool on = held && !has_match(result->sandbox.missing, protection->missing);
    const char *fix = has_match(profile->disable, protection->missing) ? "disabled" : protection->fix;

    return (struct protection_state){protection->name, protection->purpose, on, on ? NULL : fix};
}

/* Runs a job for each protection, through a real pipeline. */
static int probe_in(struct diagnosis *found, const char *state, const struct profile *profile,
                    struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/profile.yaml", state);
    AUTO_JSON json_t *config =
        json_pack("{s{so}}", "profiles", profile->name, fields_write(profile_fields, profile, json_object()));
    AUTO_BUFFER struct buffer text = {0};
    struct client_options options = {.pipeline = {.state = state, .config = path, .no_gate = true}};

    json_append(&text, config);
    if (io_create_file(AT_FDCWD, path, buffer_bytes(&text), S_IRUSR, err) < 0)
        return -1;
    AUTO_CLIENT struct client *client = client_open(&options, err);
    AUTO_FREE char *code = client ? paths_read_data("doctor/probes.py", err) : NULL;
    if (!code)
        return -1;

    for (const struct protection *each = protections; each < protections + COUNT_OF(protections); each++) {
        if ((each->native_only && profile->backend != BACKEND_NATIVE) ||
            each->scope == (profile->workspace ? OUTSIDE_WORKSPACES : IN_WORKSPACES))
            continue;
        AUTO_JSON json_t *request = make_request(each, &profile->limits, code, path);
        AUTO_REPLY struct reply *reply = client_request(client, request, NULL, 0, err);
        if (!reply)
            return -1;
        if (reply->result.status == STATUS_UNAVAILABLE || reply->result.status == STATUS_INVALID)
            return error_set(err, "%s", reply->result.error.value.data);
        *ARENA_APPEND(found->memory, &found->protections) = state_of(each, &reply->result, profile);
    }
    return 0;
}

/* With nothing of the config but the profile, so that probes reach no real socket, quota or audit log. */
static int run_probes(struct diagnosis *found, const struct profile *profile, struct error *err)
{
    const char *parent = getenv("TMPDIR");
    AUTO_FREE char *state = xasprintf("%s/lockgate-doctor-XXXXXX", parent && *parent ? parent : "/tmp");

    if (!mkdtemp(state))
        return error_system(err, "make %s", state);
    int result = probe_in(found, state, profile, err);
    io_remove_tree(state);
    return result;
}

/* NULL if it is usable. The one in use was tried for real, so its probes outrank the quick look. */
static const char *check_backend(struct diagnosis *found, struct profile profile, enum backend_kind kind)
{
    struct error err;

    if (kind == profile.backend && found->failure)
        return found->failure;
    if (kind != profile.backend)
        profile.image = NULL;
    profile.backend = kind;
    return kernel_check(&err) == 0 && backend_survey(&profile, &(struct survey){0}, found->memory, &err) == 0
               ? NULL
               : arena_printf(found->memory, "%s", err.message);
}

static void add_advice(json_t *texts, const char *topic)
{
    AUTO_CLOSE int root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    const char *text = topic ? advice_find(topic, root_fd) : NULL;

    if (text)
        json_object_set_new(texts, topic, json_string(text));
}

static void examine(struct diagnosis *found, const struct profile *profile)
{
    struct error err;

    if (kernel_check(&err) < 0) {
        found->failure = arena_printf(found->memory, "%s", err.message);
    } else if (run_probes(found, profile, &err) < 0) {
        found->failure = arena_printf(found->memory, "%s", err.message);
        found->protections.count = 0;
        /* If a program, a root, an image or KVM is at fault, the failure says so, and namespaces are not. */
        if (backend_survey(profile, &(struct survey){0}, found->memory, IGNORE_ERROR) == 0)
            add_advice(found->advice, ADVICE_START);
        if (profile->root)
            add_advice(found->advice, "image");
    }
    found->healthy = !found->failure;
    FOR_EACH (protection, found->protections) {
        found->healthy &= protection->on;
        add_advice(found->advice, protection->fix);
    }
    if (profile->backend == BACKEND_NATIVE && kernel_has_old_landlock())
        add_advice(found->advice, ADVICE_OLD_LANDLOCK);
    for (enum backend_kind kind = 0; backend_names[kind]; kind++) {
        const char *reason = check_backend(found, *profile, kind);

        *ARENA_APPEND(found->memory, &found->backends) =
            (struct backend_state){backend_names[kind], !reason, reason};
    }
}

static void print_text(const struct diagnosis *found)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer shown = {0};

    buffer_printf(&text, "Profile %s: %s on the %s back end\n", found->profile, found->python,
                  backend_names[found->backend]);
    if (found->workspace)
        buffer_printf(&text, "A workspace, with the programs of %s\n",
                      found->root ? found->root : "the host's /usr");
    buffer_append_string(&text, "\n");
    if (found->failure && *found->failure)
        buffer_printf(&text, "No job can run: %s\n", found->failure);
    FOR_EACH (each, found->protections)
        buffer_printf(&text, "  %-3s  %-13s %s\n", each->on ? "on" : "OFF", each->name, each->purpose);
    buffer_append_string(&text, "\nBack ends\n\n");
    FOR_EACH (each, found->backends)
        buffer_printf(&text, "  %-11s %s%s\n", each->name,
                      each->usable ? "usable" : "not usable: ", each->usable ? "" : each->reason);
    JSON_FOR_EACH_MEMBER (topic, advice, found->advice)
        buffer_printf(&text, "\n%s\n", json_string_value(advice));
    if (found->healthy)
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

    AUTO_JSON json_t *advice = json_object();
    struct diagnosis found = {.profile = name,
                              .backend = profile->backend,
                              .python = profile->python,
                              .workspace = profile->workspace,
                              .root = profile->root,
                              .advice = advice,
                              .memory = &settings->memory};
    examine(&found, profile);
    const char *hint = upstream_proxy_hint(settings);
    if (hint)
        json_object_set_new(advice, "upstream-proxy", json_sprintf("%s.", hint));
    if (as_json) {
        AUTO_JSON json_t *report = fields_write(diagnosis_fields, &found, json_object());

        json_dumpf(report, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
        putchar('\n');
    } else {
        print_text(&found);
    }
    return found.healthy ? EXIT_SUCCESS : EXIT_FAILURE;
}
