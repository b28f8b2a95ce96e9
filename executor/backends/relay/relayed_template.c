/* What the sandboxes of one profile share. */
#include <stdlib.h>
#include <sys/syscall.h>

#include "executor/backends/environment.h"
#include "executor/backends/relay/relayed.h"
#include "executor/backends/seccomp_notify.h"
#include "executor/packages/cache.h"
#include "executor/sandbox/filter.h"

enum {
    FIRST_RUNSC_WITH_SNAPSHOTS = 20240729,
    RUNTIME_THREADS = 16,
    /* No process has it, and neither it nor its negation is anywhere else in a filter. */
    PLACEHOLDER_PID = 0x5a6b7c1d
};

/* Such a sandbox has a root and a cgroup that are not the host's. */
static bool is_in_image(const struct relayed_template *template)
{
    return template->facts.enforcer == ENFORCER_ENGINE || template->facts.enforcer == ENFORCER_GUEST;
}

static void list_missing(struct relayed_template *template, const struct profile *profile)
{
    struct missing_protections *missing = &template->missing;

    if (is_in_image(template))
        missing_add(missing, "outside-usage");
    if (template->facts.enforcer == ENFORCER_ENGINE)
        return;
    if (template->facts.missing_layers & LAYER_UID)
        missing_add(missing, "uid");
    if (template->facts.missing_layers & LAYER_CGROUPS)
        missing_add(missing, "cgroups");
    else
        missing_add_controllers(missing, &template->facts);
    if (profile->emulate)
        missing_add(missing, "kvm");
}

/* RLIMIT_NPROC, where no cgroup counts the job's processes. It counts the relay and its runtime too. */
static int64_t process_rlimit(const struct relayed_template *template)
{
    int64_t processes = template->limits.processes;

    if (template->facts.enforcer == ENFORCER_EMULATOR)
        return processes + 1;
    return template->facts.enforcer == ENFORCER_HOST && !template->facts.has_controller[CGROUP_PIDS]
               ? processes + RUNTIME_THREADS
               : 0;
}

/* What an image cannot hold. A bare name is removed: an installer is no workspace, whatever its image. */
static json_t *list_variables(const struct relayed_template *template, const struct profile *profile,
                              bool installer)
{
    json_t *variables = json_array();

    if (is_in_image(template))
        environment_add_network(variables, profile);
    if (installer)
        json_array_append_new(variables, json_string("LOCKGATE_WORKSPACE"));
    return variables;
}

static void write_settings(struct relayed_template *template, const struct template_spec *spec,
                           const struct profile *profile)
{
    json_t *modules = json_array();
    json_t *files = json_array();

    /* Nothing is preloaded beside packages, which may hold another version. */
    for (size_t i = 0; spec->packages.time_us == 0 && i < profile->preload.count; i++)
        json_array_append_new(modules, json_string(profile->preload.items[i]));
    FOR_EACH (name, spec->libraries)
        json_array_append_new(modules, json_string(*name));
    FOR_EACH (file, template->runner_files)
        json_array_append_new(files, json_string(file->path));
    template->metered = is_in_image(template);
    template->settings = json_pack(
        "{ss so s[ssss] so sb sb sb sI si si si si si si sI}", "type", "setup", "preload", modules, "parts",
        "job_filter", "relay_filter", "kill_guard", "tunnel_filter", "files", files, "metered",
        template->metered, "workspace", template->is_workspace, "in_container",
        template->facts.enforcer == ENFORCER_ENGINE, "processes", (json_int_t)process_rlimit(template),
        "seccomp_number", SYS_seccomp, "execve_number", SYS_execve, "execveat_number", SYS_execveat,
        "socket_number", SYS_socket, "connect_number", SYS_connect, "guarded_pid", PLACEHOLDER_PID,
        "max_sockets", (json_int_t)seccomp_notify_max_sockets(template->limits.memory_bytes));
    json_object_set_new(template->settings, "environment",
                        list_variables(template, profile, spec->installer));
    json_object_set_new(template->settings, "proxy_port",
                        json_integer(profile->network ? SANDBOX_PROXY_PORT : 0));
    json_object_set_new(template->settings, "receives_packages", json_boolean(template->sent_packages));
}

static int build_filters(struct relayed_template *template, bool has_network, struct error *err)
{
    enum enforcer enforcer = template->facts.enforcer;
    /* An engine's memory limit is not known to hold until a sandbox has started. */
    struct filter_options relay = {
        .tcp = has_network,
        .workspace = template->is_workspace,
        .has_memory_cgroup = enforcer == ENFORCER_GUEST || template->facts.has_controller[CGROUP_MEMORY],
    };

    relay.has_own_kernel =
        relay.has_memory_cgroup && (enforcer == ENFORCER_GUEST || enforcer == ENFORCER_EMULATOR);
    struct filter_options job = relay;

    job.notify = relay.listens = true;
    job.rations_sockets = !job.has_own_kernel;
    if (filter_build_job(&job, &template->job_filter, err) < 0 ||
        filter_build_job(&relay, &template->relay_filter, err) < 0)
        return -1;
    relay.resets_connections = true;
    if (has_network && filter_build_job(&relay, &template->tunnel_filter, err) < 0)
        return -1;
    return template->is_workspace ? filter_build_kill_guard(PLACEHOLDER_PID, &template->kill_guard, err) : 0;
}

/* An installer, or a pipeline for one command, has no use for one. */
static bool wants_snapshot(const struct template_spec *spec, const struct survey *survey)
{
    bool is_old_runsc = survey->runtime_release > 0 && survey->runtime_release < FIRST_RUNSC_WITH_SNAPSHOTS;

    return spec->profile->snapshot && !spec->installer && !spec->launcher->settings->private && !is_old_runsc;
}

struct sandbox_template *relayed_template_new(const struct template_spec *spec, struct error *err)
{
    struct launcher_request request;
    struct launcher_reply reply;
    const struct profile *profile = template_describe(spec, &request, err);

    if (!profile || launcher_ask(spec->launcher, &request, NULL, &reply, NULL, err) < 0)
        return NULL;

    const struct survey *survey = MAP_FIND(spec->launcher->settings->surveys, spec->profile->name);
    struct relayed_template *template = xmalloc(sizeof(*template));
    *template = (struct relayed_template){
        .kind = spec->profile->backend,
        .loop = spec->loop,
        .launcher = spec->launcher,
        .handle = reply.handle,
        .facts = reply.facts,
        .limits = job_limits_of(&profile->limits),
        .is_workspace = profile->workspace,
        .program = xstrdup(survey->runtime),
        .users = 1,
        .profile_name = xstrdup(spec->profile->name),
        .start_mode = reply.facts.has_snapshots && wants_snapshot(spec, survey) ? START_SAVE : START_BOOT,
    };
    if (is_in_image(template) && spec->packages.time_us != 0) {
        template->sent_packages = cache_tree_path(spec->profile->name, &spec->packages);
        template->packages_bytes = spec->packages.size_mib *MIB;
    }
    list_missing(template, profile);
    if ((is_in_image(template) && launcher_read_files(spec->launcher, LAUNCHER_READ_FILES, request,
                                                      &template->runner_files, err) < 0) ||
        build_filters(template, profile->network, err) < 0) {
        relayed_template_release(template);
        return NULL;
    }
    write_settings(template, spec, profile);
    return (struct sandbox_template *)template;
}

void relayed_template_release(struct relayed_template *template)
{
    if (--template->users > 0)
        return;
    launcher_stop(template->launcher, template->handle);
    free(template->program);
    free(template->sent_packages);
    free(template->profile_name);
    json_decref(template->greeting);
    launcher_files_release(&template->runner_files);
    json_decref(template->settings);
    free(template);
}
