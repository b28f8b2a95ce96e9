#include "doctor/protections.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/paths.h"

enum {
    PROBE_MEMORY_MIB = 64
};
#define PROBE_TIMEOUT_SECONDS 0.2

static const struct protection {
    const char *name;
    const char *purpose;
    const char *missing; /* a pattern for its names in a reply's sandbox.missing */
    const char *fix;
    const char *status; /* how its probe must end, if not by printing "on" */
    bool unprobed;      /* a job cannot see it, so the supervisor's word counts */
    bool native_only;   /* another back end has a wall of its own in this place */
} protections[] = {
    {"namespaces", "its own users, mounts, IPC and host name", .native_only = true},
    {"pid", "sees no other process", "pid", .native_only = true},
    {"network", "an empty network of its own", "network", .native_only = true},
    {"root", "a read-only root without the host's files", .missing = "root"},
    {"uid", "a user that owns nothing on the host", "uid", "uid", .unprobed = true},
    {"capabilities", "no privileges, and no way to gain any", .native_only = true},
    {"seccomp", "only listed system calls", "seccomp", .native_only = true},
    {"landlock", "no program but the interpreter", "landlock", "landlock", .native_only = true},
    {"memory", "one memory limit for all its processes", "cgroup[s-]?(memory)", "cgroups", .status = "limit"},
    {"processes", "a limit on processes and threads", "cgroup[s-]?(pids)", .fix = "cgroups"},
    {"cpu", "a share of the processors", "cgroup[s-]?(cpu)", "cgroups", .unprobed = true},
    {"disk", "scratch space of a fixed size", .missing = "disk"},
    {"timeout", "an end when its time is up", .status = "timeout"},
};

static bool has_match(const json_t *names, const char *pattern)
{
    const json_t *name;
    size_t index;

    json_array_foreach (names, index, name)
        if (pattern && json_is_string(name) && fnmatch(pattern, json_string_value(name), FNM_EXTMATCH) == 0)
            return true;
    return false;
}

static void set_number(json_t *env, const char *name, int64_t number)
{
    json_object_set_new(env, name, json_sprintf("%lld", (long long)number));
}

static json_t *describe_host(const json_t *limits, int64_t memory_mib, const char *canary)
{
    static const char *const namespaces[] = {"user", "mnt", "ipc", "uts", "pid", "net"};
    json_t *env = json_pack("{so}", "CANARY", json_text(bytes_of(canary)));

    for (size_t i = 0; i < COUNT_OF(namespaces); i++) {
        AUTO_FREE char *path = xasprintf("/proc/self/ns/%s", namespaces[i]);
        AUTO_FREE char *variable = xasprintf("HOST_%s", namespaces[i]);
        char identity[NAME_MAX];
        ssize_t length = readlink(path, identity, sizeof(identity));

        json_object_set_new(env, variable, json_stringn(identity, (size_t)MAX(length, 0)));
    }
    set_number(env, "MEMORY_MIB", memory_mib);
    set_number(env, "PROCESSES", json_get_integer(limits, "processes"));
    set_number(env, "DISK_MIB", json_get_integer(limits, "disk_mib"));
    return env;
}

static json_t *make_request(const struct protection *protection, const json_t *common)
{
    json_t *request = json_deep_copy(common);

    json_object_set_new(json_object_get(request, "env"), "PROBE", json_string(protection->name));
    if (protection->unprobed)
        json_object_set_new(request, "code", json_string("print('on')"));
    if (strcmp(protection->name, "memory") != 0)
        json_object_del(request, "memory_mib");
    if (strcmp(protection->name, "timeout") == 0)
        json_object_set_new(request, "timeout", json_real(PROBE_TIMEOUT_SECONDS));
    return request;
}

static json_t *probe(struct client *client, const struct protection *protection, const json_t *common,
                     const json_t *profile, struct error *err)
{
    AUTO_JSON json_t *request = make_request(protection, common);
    AUTO_REPLY struct reply *reply = client_request(client, request, NULL, 0, err);

    if (!reply)
        return NULL;
    const char *status = json_get_string(reply->header, "status");
    if (strcmp(status, "unavailable") == 0 || strcmp(status, "invalid") == 0) {
        error_format(err, 0, "%s", json_get_string(json_object_get(reply->header, "error"), "value"));
        return NULL;
    }
    const json_t *missing = json_object_get(json_object_get(reply->header, "sandbox"), "missing");
    bool held = protection->status ? strcmp(status, protection->status) == 0
                                   : strcmp(json_get_string(reply->header, "stdout"), "on\n") == 0;
    bool on = held && !has_match(missing, protection->missing);
    bool disabled = has_match(json_object_get(profile, "disable"), protection->missing);
    const char *fix = disabled ? "disabled" : protection->fix;

    return json_pack("{ss ss sb ss?}", "name", protection->name, "purpose", protection->purpose, "on", on,
                     "fix", on ? NULL : fix);
}

json_t *protections_probe(struct client *client, const json_t *profile, const char *canary, struct error *err)
{
    AUTO_FREE char *path = paths_data("doctor/probes.py", err);
    AUTO_BUFFER struct buffer code = {0};

    if (!path || buffer_read_file(&code, AT_FDCWD, path, err) < 0)
        return NULL;

    const json_t *limits = json_object_get(profile, "limits");
    int64_t memory_mib = MIN(PROBE_MEMORY_MIB, json_get_integer(limits, "memory_mib"));
    bool native = strcmp(json_get_string(profile, "backend"), "native") == 0;
    AUTO_JSON json_t *found = json_array();
    AUTO_JSON json_t *common =
        json_pack("{ss sI so}", "code", code.data, "memory_mib", (json_int_t)memory_mib, "env",
                  describe_host(limits, memory_mib, canary));

    for (size_t i = 0; i < COUNT_OF(protections); i++)
        if ((native || !protections[i].native_only) &&
            json_array_append_new(found, probe(client, &protections[i], common, profile, err)) < 0)
            return NULL;
    return json_incref(found);
}
