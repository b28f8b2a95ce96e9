#include "broker/scheduler/policy.h"

#include <math.h>
#include <string.h>

json_t *policy_profile(const json_t *settings, const json_t *tenant, const char *name, struct error *err)
{
    AUTO_BUFFER struct buffer known = {0};
    const json_t *entry;
    size_t index;

    json_array_foreach (json_object_get(tenant, "profiles"), index, entry) {
        json_t *profile = json_object_get(json_object_get(settings, "profiles"), json_string_value(entry));

        if (profile && strcmp(json_string_value(entry), name) == 0)
            return profile;
        buffer_printf(&known, "%s%s", index ? ", " : "", json_string_value(entry));
    }
    error_format(err, 0, "unknown profile \"%s\"; this tenant has: %s", name, buffer_bytes(&known).data);
    return NULL;
}

const char *policy_default_profile(const json_t *tenant)
{
    const json_t *names = json_object_get(tenant, "profiles");
    const json_t *entry;
    size_t index;

    json_array_foreach (names, index, entry)
        if (strcmp(json_string_value(entry), "default") == 0)
            return "default";
    return json_array_size(names) > 0 ? json_string_value(json_array_get(names, 0)) : "";
}

static int check_ceiling(const json_t *fields, const char *name, double ceiling, struct error *err)
{
    if (json_get_number(fields, name) > ceiling)
        return error_set(err, "\"%s\" is %.15g, but the most that is allowed is %.15g", name,
                         json_get_number(fields, name), ceiling);
    return 0;
}

static int check_size(const char *what, size_t size, double limit, struct error *err)
{
    if ((double)size > limit)
        return error_set(err, "%s too large: %zu bytes, and this profile's limit is %.0f", what, size, limit);
    return 0;
}

static int check_request(const json_t *profile, const json_t *fields, size_t code_size, size_t input_size,
                         struct error *err)
{
    const json_t *limits = json_object_get(profile, "limits");
    double files_limit = json_get_number(limits, "files_mib") * MIB;
    size_t files_size = 0;
    const json_t *file;
    size_t index;

    json_array_foreach (json_object_get(fields, "files"), index, file)
        files_size += (size_t)json_get_integer(file, "size");
    if (json_array_size(json_object_get(fields, "packages")) > 0 &&
        !json_is_object(json_object_get(profile, "packages")))
        return error_set(err, "\"packages\" cannot be used: this profile allows none");
    if (check_ceiling(fields, "timeout", json_get_number(limits, "max_timeout"), err) < 0 ||
        check_ceiling(fields, "memory_mib", json_get_number(limits, "memory_mib"), err) < 0 ||
        check_size("\"code\" is", code_size, json_get_number(limits, "code_kib") * KIB, err) < 0 ||
        check_size("\"stdin\" is", input_size, files_limit, err) < 0)
        return -1;
    return check_size("\"files\" are", files_size, files_limit, err);
}

json_t *policy_limits(const json_t *profile, const json_t *fields, size_t code_size, size_t input_size,
                      struct error *err)
{
    json_t *limits = json_object_get(profile, "limits");
    json_t *timeout = json_object_get(fields, "timeout");
    json_int_t memory_mib = (json_int_t)json_get_number(fields, "memory_mib");

    if (check_request(profile, fields, code_size, input_size, err) < 0)
        return NULL;
    limits = json_copy(limits);
    if (timeout)
        json_object_set(limits, "timeout", timeout);
    if (memory_mib)
        json_object_set_new(limits, "memory_mib", json_integer(memory_mib));
    return limits;
}

int policy_check_block(const json_t *opened, const json_t *fields, struct error *err)
{
    static const char *const fixed[] = {"profile", "memory_mib", "packages"};

    for (size_t i = 0; i < COUNT_OF(fixed); i++) {
        const json_t *asked = json_object_get(fields, fixed[i]);

        if (asked && !json_equal(asked, json_object_get(opened, fixed[i])))
            return error_set(
                err, "\"%s\" is fixed when a session opens: leave it out, or open another session", fixed[i]);
    }
    return 0;
}

int policy_check_lease(const json_t *sessions, const json_t *fields, double age_seconds, struct error *err)
{
    double max_lifetime = json_get_number(sessions, "max_lifetime");

    if (check_ceiling(fields, "idle_timeout", json_get_number(sessions, "max_idle_timeout"), err) < 0)
        return -1;
    return check_ceiling(fields, "lifetime", fmax(0, max_lifetime - floor(age_seconds)), err);
}

json_t *policy_rule_sets(const json_t *tenant, const json_t *profile)
{
    json_t *names = json_array();
    json_t *of_tenant = json_object_get(tenant, "rules");
    json_t *of_profile = json_object_get(profile, "rules");

    if (json_is_string(of_tenant))
        json_array_append(names, of_tenant);
    if (json_is_string(of_profile) && !json_equal(of_tenant, of_profile))
        json_array_append(names, of_profile);
    return names;
}
