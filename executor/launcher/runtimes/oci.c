/* runc and gVisor's runsc, on a bundle that exists only on their stage. */

#include <sys/mount.h>

#include "executor/launcher/runtimes/runtime.h"

static void add_bind(json_t *mounts, const char *source, const char *path, const char *const *options)
{
    json_array_append_new(mounts, json_pack("{ss ss so so}", "destination", path, "type", "bind", "source",
                                            json_sprintf(STAGE_ROOT "%s", source), "options",
                                            subprocess_words(options)));
}

static json_t *make_mounts(const struct runtime_plan *plan, bool has_own_devices)
{
    const char *const scratch[] = {SANDBOX_SCRATCH_DIR, runtime_plan_working_folder(plan), "/tmp"};
    const char *execution = plan->profile->workspace ? "exec" : "noexec";
    json_t *mounts = json_pack("[{ss ss ss so}]", "destination", "/proc", "type", "proc", "source", "proc",
                               "options", subprocess_words(WORDS("nosuid", "nodev", "noexec")));

    for (size_t i = 0; i < COUNT_OF(scratch); i++)
        add_bind(mounts, scratch[i], scratch[i], WORDS("rbind", "rw", "nosuid", "nodev", execution));
    add_bind(mounts, SANDBOX_MEMINFO, "/proc/meminfo", WORDS("bind", "ro", "nosuid", "nodev", execution));
    if (has_own_devices) /* and a /sys of its own */
        add_bind(mounts, "/sys/fs", "/sys/fs", WORDS("bind", "ro"));
    else
        add_bind(mounts, "/dev", "/dev", WORDS("rbind"));
    return mounts;
}

static json_t *make_linux_section(bool is_runc_workspace)
{
    json_t *namespaces = json_array();

    for (const char *const *type =
             WORDS("pid", "mount", "ipc", "uts", "cgroup", is_runc_workspace ? NULL : "network");
         *type; type++)
        json_array_append_new(namespaces, json_pack("{ss}", "type", *type));
    json_t *masked = is_runc_workspace
                         ? runtime_list_hidden_proc(true)
                         : subprocess_words(WORDS("/proc/sys", "/proc/keys", "/proc/key-users",
                                                  "/proc/timer_list", "/proc/kcore", "/proc/sysrq-trigger"));
    return json_pack("{so so}", "namespaces", namespaces, "maskedPaths", masked);
}

/* The stage has one user, so the job is its root, with no capability. */
static int write_bundle(struct runtime_plan *plan, bool has_own_devices, struct error *err)
{
    json_t *relay = runtime_plan_use_host_python(plan, err);
    AUTO_BUFFER struct buffer text = {0};

    if (!relay)
        return -1;
    runtime_plan_name_root_user(plan);
    json_t *process = json_pack("{so so ss s{si si} s{} sb}", "args", relay, "env", plan->child.environment,
                                "cwd", runtime_plan_working_folder(plan), "user", "uid", 0, "gid", 0,
                                "capabilities", "noNewPrivileges", true);
    AUTO_JSON json_t *config = json_pack("{ss so s{ss sb} ss so so}", "ociVersion", "1.0.2", "process",
                                         process, "root", "path", STAGE_ROOT, "readonly", true, "hostname",
                                         "sandbox", "mounts", make_mounts(plan, has_own_devices), "linux",
                                         make_linux_section(plan->profile->workspace && !has_own_devices));
    json_append(&text, config);
    plan->child.oci_config = buffer_take(&text);
    plan->child.environment =
        subprocess_words(WORDS("PATH=/usr/sbin:/usr/bin:/sbin:/bin", "TMPDIR=" STAGE_DIR));
    return 0;
}

static int write_runc_plan(struct runtime_plan *plan, struct error *err)
{
    plan->child.command = runtime_plan_command(
        plan, WORDS("--root", STAGE_DIR "/state", "run", "--bundle", STAGE_DIR, "sandbox"), NULL);
    return write_bundle(plan, false, err);
}

/* runsc mounts nothing in its own /proc, and shows the total that it finds in the stage's as it starts. */
static int show_memory_to_gvisor(const struct subprocess_plan *plan, struct error *err)
{
    if (mount(STAGE_ROOT SANDBOX_MEMINFO, "/proc/meminfo", NULL, MS_BIND, NULL) < 0)
        return error_system(err, "cover /proc/meminfo");
    return runtime_prepare_network(plan, err);
}

static int write_gvisor_plan(struct runtime_plan *plan, struct error *err)
{
    if (write_bundle(plan, true, err) < 0)
        return -1;
    plan->child.finish_stage = show_memory_to_gvisor;
    json_t *arguments = json_pack("[oo]", json_sprintf("%jd", (intmax_t)plan->survey->runtime_release),
                                  json_sprintf("%jd", (intmax_t)plan->survey->runtime_changed_at));
    return runtime_plan_use_shim(plan, arguments, err);
}

const struct runtime runc_runtime = {
    .program = "runc",
    .package = "runc",
    .enforcer = ENFORCER_HOST,
    .overhead_bytes = RELAY_MEMORY_BYTES + 8 * MIB,
    .write_plan = write_runc_plan,
};

const struct runtime gvisor_runtime = {
    .program = "runsc",
    .package = "runsc",
    .enforcer = ENFORCER_EMULATOR,
    .overhead_bytes = RELAY_MEMORY_BYTES + 56 * MIB,
    .has_snapshots = true,
    .write_plan = write_gvisor_plan,
};
