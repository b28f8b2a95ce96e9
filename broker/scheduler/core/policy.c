#include "broker/scheduler/core/policy.h"

#include <math.h>
#include <string.h>

#include "broker/scheduler/core/core.h"

static struct texts profile_names(const struct tenant *tenant)
{
    return tenant->settings ? tenant->settings->profiles : (struct texts){0};
}

const struct profile *policy_profile(const struct tenant *tenant, const char *name, struct error *err)
{
    const struct profile *profile = MAP_FIND(tenant->core->settings->profiles, name);
    struct texts names = profile_names(tenant);
    AUTO_BUFFER struct buffer known = {0};

    if (profile && texts_contain(names, name))
        return profile;
    FOR_EACH (other, names)
        buffer_printf(&known, "%s%s", known.length ? ", " : "", *other);
    error_format(err, 0, "unknown profile \"%s\"; this tenant has: %s", name, buffer_bytes(&known).data);
    return NULL;
}

bool policy_keeps_profile(const struct tenant *tenant, const char *name, bool is_workspace)
{
    const struct profile *profile = policy_profile(tenant, name, IGNORE_ERROR);

    return profile && profile->workspace == is_workspace;
}

const char *policy_default_profile(const struct tenant *tenant)
{
    struct texts names = profile_names(tenant);

    if (names.count == 0)
        return "";
    return texts_contain(names, "default") ? "default" : names.items[0];
}

static int check_ceiling(const char *name, double value, double ceiling, struct error *err)
{
    if (value > ceiling)
        return error_set(err, "\"%s\" is %.15g, but the most that is allowed is %.15g", name, value, ceiling);
    return 0;
}

static int check_size(const char *what, size_t size, size_t limit, struct error *err)
{
    if (size > limit)
        return error_set(err, "%s too large: %zu bytes, and this profile's limit is %zu", what, size, limit);
    return 0;
}

int policy_limits(const struct profile *profile, const struct request *request, struct limits *out,
                  struct error *err)
{
    const struct limits *most = &profile->limits;
    size_t files_limit = (size_t)most->files_mib * MIB;
    size_t files_size = 0;

    FOR_EACH (file, request->files)
        files_size += (size_t)file->size;
    if (request->packages.count > 0 && !profile->packages)
        return error_set(err, "\"packages\" cannot be used: this profile allows none");
    if (json_is_true(request->network) && !profile->network)
        return error_set(err,
                         "\"network\" cannot be true: the profile \"%s\" has none. Name one that has a "
                         "\"network\" in the config",
                         profile->name);
    if (check_ceiling("timeout", request->timeout, most->max_timeout, err) < 0 ||
        check_ceiling("memory_mib", (double)request->memory_mib, (double)most->memory_mib, err) < 0 ||
        check_size("\"code\" is", request->code.length, (size_t)most->code_kib * KIB, err) < 0 ||
        check_size("\"stdin\" is", request->stdin.length, files_limit, err) < 0 ||
        check_size("\"files\" are", files_size, files_limit, err) < 0)
        return -1;
    *out = *most;
    if (request->timeout > 0)
        out->timeout = request->timeout;
    if (request->memory_mib > 0)
        out->memory_mib = request->memory_mib;
    return 0;
}

static bool names_path_outside(const struct request *request)
{
    const char *const paths[] = {request->path, request->to, request->after};

    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (paths[i] && *paths[i] == '/')
            return true;
    FOR_EACH (file, request->files)
        if (*file->name == '/')
            return true;
    return false;
}

/* NULL if any profile can do it. The three file operations could make a module of what the gate has not read.
 */
static const char *why_workspace_is_needed(const struct request *request)
{
    enum operation op = request->op;

    if (request->language == LANGUAGE_BASH)
        return "a shell";
    if (request->run_as == RUN_AS_PYTEST) /* its settings, in an upload, can have it run any file */
        return "pytest";
    if (op == OP_START || operation_is_process_control(op) || op == OP_RENAME || op == OP_SYMLINK ||
        op == OP_IMPORT)
        return "this op";
    if (request->cwd && !request->context)
        return "\"cwd\"";
    return names_path_outside(request) ? "a path outside /workspace" : NULL;
}

static int check_shell_environment(const struct request *request, struct error *err)
{
    const char *name =
        request_find_variable(request, WORDS("BASH_ENV", "BASH_FUNC_*", "BASHOPTS", "SHELLOPTS", "PS4"));

    if (!name)
        return 0;
    return error_set(err,
                     "\"env\" cannot have %s, by which bash would run code that the gate has not read; set "
                     "it in the command",
                     name);
}

int policy_check_workspace(const struct profile *profile, const struct request *request, struct error *err)
{
    const char *need = why_workspace_is_needed(request);

    if (need && !profile->workspace)
        return error_set(err,
                         "%s needs a workspace, and the profile \"%s\" is none. Start lockgate with "
                         "--workspace, or name a profile that has \"workspace: true\" in the config",
                         need, profile->name);
    if (request->op == OP_START && request->language != LANGUAGE_BASH)
        return error_set(err,
                         "op \"start\" takes only \"language\": \"bash\"; start Python as `python3 FILE`");
    if (request->language == LANGUAGE_BASH && request->tools.count > 0)
        return error_set(err, "\"tools\" can be called only from Python");
    if (request->language == LANGUAGE_BASH && request->run_as == RUN_AS_PYTEST)
        return error_set(err, "\"run_as\": \"pytest\" is only for Python");
    if (request->run_as == RUN_AS_PYTEST && !profile->workspace_imports)
        return error_set(err,
                         "pytest imports the code, and the profile \"%s\" has \"workspace_imports: false\"",
                         profile->name);
    return profile->workspace ? check_shell_environment(request, err) : 0;
}

int policy_check_block(const struct request *opened, const struct request *request, struct error *err)
{
    const char *changed = NULL;

    if (request->run_as != RUN_AS_BLOCK)
        return error_set(err, "\"run_as\": \"%s\" needs a sandbox of its own: leave out \"session\"",
                         run_as_names[request->run_as]);
    if (request->profile && strcmp(request->profile, opened->profile) != 0)
        changed = "profile";
    else if (request->memory_mib && request->memory_mib != opened->memory_mib)
        changed = "memory_mib";
    else if (request->packages.items &&
             !(opened->packages.items && texts_equal(request->packages, opened->packages)))
        changed = "packages";
    else if (request->network && !json_equal(request->network, opened->network))
        changed = "network";
    if (!changed)
        return 0;
    return error_set(err, "\"%s\" is fixed when a session opens: leave it out, or open another session",
                     changed);
}

int policy_check_context(const struct session *session, const struct request *request, struct error *err)
{
    if (!request->context)
        return 0;
    if (!session)
        return error_set(err, "\"context\" needs a \"session\": send op \"open\" first");
    if (request->language != LANGUAGE_PYTHON)
        return error_set(err,
                         "\"context\" is only for Python: each shell block has a new shell, so leave it out");
    if (!session_order_has_room(&session->order, request))
        return error_set(err,
                         "this session has %d contexts, which is the most; drop one by sending op "
                         "\"restart\" with its \"context\"",
                         MAX_NAMED_CONTEXTS);
    return 0;
}

int policy_check_lifetime(const struct session_limits *limits, const struct request *request,
                          double age_seconds, struct error *err)
{
    if (check_ceiling("idle_timeout", request->idle_timeout, limits->max_idle_timeout, err) < 0)
        return -1;
    return check_ceiling("lifetime", request->lifetime, fmax(0, limits->max_lifetime - floor(age_seconds)),
                         err);
}
