#include "executor/launcher/runtimes/runtime.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <string.h>

#include "common/paths.h"
#include "config/schema.h"
#include "executor/guest/jail/loopback.h"

json_t *runtime_plan_command(const struct runtime_plan *plan, const char *const *words, json_t *rest)
{
    json_t *command = subprocess_words(words);

    json_array_insert_new(command, 0, json_string_nocheck(plan->program));
    json_array_extend(command, rest);
    json_decref(rest);
    return command;
}

/* By descriptor, since the sandbox's user may be unable to reach the file. */
int runtime_plan_use_shim(struct runtime_plan *plan, json_t *arguments, struct error *err)
{
    AUTO_FREE char *path = paths_data("shim", err);
    AUTO_FREE char *shim = xasprintf("/proc/self/fd/%d", SHIM_FD_PROGRAM);

    plan->child.command = subprocess_words(
        WORDS(shim, backend_names[plan->profile->backend], SUBPROCESS_NAME_ARGUMENT, plan->program));
    json_array_extend(plan->child.command, arguments);
    json_decref(arguments);
    plan->child.fds = (struct fd_list){{path ? open(path, O_PATH | O_CLOEXEC) : -1}, 1};
    return plan->child.fds.fds[0] < 0 ? error_system(err, "open lockgate's shim") : 0;
}

const char *runtime_plan_working_folder(const struct runtime_plan *plan)
{
    return plan->profile->workspace ? SANDBOX_USER_DIR : SANDBOX_WORKSPACE_DIR;
}

size_t runtime_plan_packages_bytes(const struct runtime_plan *plan)
{
    return plan->profile->packages ? (size_t)plan->profile->packages->size_mib * MIB : 0;
}

void runtime_plan_name_root_user(struct runtime_plan *plan)
{
    const char *home_and_shell =
        plan->profile->workspace ? SANDBOX_USER_DIR ":/bin/bash" : SANDBOX_HOME_DIR ":/nonexistent";

    /* These would take it for a root that can give files away, or harm the system. */
    if (plan->profile->workspace) {
        json_array_append_new(plan->child.environment, json_string("TAR_OPTIONS=--no-same-owner"));
        json_array_append_new(plan->child.environment, json_string("PIP_ROOT_USER_ACTION=ignore"));
    }
    for (size_t i = 0; i < plan->child.root.count; i++) {
        struct root_entry *entry = &plan->child.root.entries[i];

        if (strcmp(entry->path, "/etc/passwd") == 0)
            buffer_printf(&entry->content, "root:x:0:0:root:%s\n", home_and_shell);
        else if (strcmp(entry->path, "/etc/group") == 0)
            buffer_append_string(&entry->content, "root:x:0:\n");
    }
}

int runtime_prepare_network(const struct subprocess_plan *plan, struct error *err)
{
    if (plan->root.scratch.is_workspace)
        return loopback_raise_for_workspace("/proc", err);
    return plan->root.has_network ? loopback_raise(err) : 0;
}

json_t *runtime_list_hidden_proc(bool is_workspace)
{
    /* What ps, top and free need, and the links into a process's folder. */
    static const char shown[] = "/proc/@(cpuinfo|loadavg|meminfo|stat|uptime|vmstat|*self/|mounts|net/)";
    json_t *paths = json_array();
    CLEANUP(globfree) glob_t all = {0};

    if (is_workspace && glob("/proc/[!0-9]*", GLOB_MARK, NULL, &all) == 0)
        for (char **path = all.gl_pathv; *path; path++)
            if (fnmatch(shown, *path, FNM_EXTMATCH) != 0)
                json_array_append_new(paths, json_string_nocheck(*path));
    return paths;
}

json_t *runtime_plan_use_host_python(struct runtime_plan *plan, struct error *err)
{
    if (root_plan_make(&plan->child.root, plan->profile, plan->survey, false, err) < 0)
        return NULL;
    plan->child.confinement = SUBPROCESS_STAGED;
    plan->child.finish_stage = runtime_prepare_network;
    plan->child.environment = json_copy(plan->survey->environment);
    if (plan->profile->workspace) /* or `ps` would show all of the code */
        return subprocess_words(WORDS(plan->python, SANDBOX_RUNNER_DIR "/boot.py"));
    return json_pack("[o s s]", json_string_nocheck(plan->python), "-c", plan->boot_code);
}
