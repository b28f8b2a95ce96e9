#include "executor/launcher/runtimes/runtime.h"

static int write_plan(struct runtime_plan *plan, struct error *err)
{
    json_t *relay = runtime_plan_use_host_python(plan, err);

    if (!relay)
        return -1;
    plan->child.command = runtime_plan_command(
        plan,
        WORDS("--unshare-all", "--unshare-user", "--uid", "1000", "--gid", "1000", "--cap-drop", "ALL",
              "--new-session", "--as-pid-1", "--dev-bind", STAGE_ROOT, "/", "--proc", "/proc", "--tmpfs",
              "/proc/sys", "--remount-ro", "/proc/sys", "--"),
        relay);
    if (plan->profile->workspace) /* after --unshare-all */
        json_array_insert_new(plan->child.command, 2, json_string("--share-net"));
    return 0;
}

const struct runtime bubblewrap_runtime = {
    .program = "bwrap",
    .package = "bubblewrap",
    .enforcer = ENFORCER_HOST,
    .overhead_bytes = RELAY_MEMORY_BYTES,
    .write_plan = write_plan,
};
