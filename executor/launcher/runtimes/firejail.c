/*
 * Firejail hides parts of the root that it is started in, and cannot be given another unless its config
 * allows that for every user. So it is started inside the sandbox's root, as root of the stage and never
 * set-uid.
 */
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "executor/launcher/runtimes/runtime.h"

#define STATE_DIR "/run/firejail"

static int enter_root(const struct subprocess_plan *plan, struct error *err)
{
    if (runtime_prepare_network(plan, err) < 0)
        return -1;
    if (mount("/proc", STAGE_ROOT "/proc", NULL, MS_BIND | MS_REC, NULL) < 0 ||
        mount("state", STAGE_ROOT STATE_DIR, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=1m") < 0)
        return error_system(err, "mount what firejail needs");
    if (chdir(STAGE_ROOT) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0)
        return error_system(err, "enter the root");
    return 0;
}

static int write_plan(struct runtime_plan *plan, struct error *err)
{
    json_t *relay = runtime_plan_use_host_python(plan, err);

    if (!relay)
        return -1;
    runtime_plan_name_root_user(plan);
    root_plan_add(&plan->child.root, ROOT_FOLDER, STATE_DIR, "");
    /* Its own config, not the host's: that may name files that are not here. */
    root_plan_add(&plan->child.root, ROOT_FILE, "/etc/firejail/firejail.config", "");
    root_plan_add(&plan->child.root, ROOT_FILE, "/etc/login.defs", "UID_MIN 1000\nGID_MIN 1000\n");
    root_plan_expose(&plan->child.root, plan->program);
    plan->child.finish_stage = enter_root;
    /* Otherwise it takes the stage for a sandbox of its own, and makes none. */
    json_array_append_new(plan->child.environment, json_string("container=lxc"));
    AUTO_JSON json_t *hidden = runtime_list_hidden_proc(plan->profile->workspace);
    JSON_FOR_EACH (path, hidden)
        json_array_insert_new(relay, 0, json_sprintf("--blacklist=%s", json_string_value(path)));
    /* No --net=none: the stage has no network, and that flag needs helpers that the stage's root owns. */
    plan->child.command =
        runtime_plan_command(plan,
                             WORDS("--quiet", "--noprofile", "--ipc-namespace", "--caps.drop=all",
                                   "--nonewprivs", "--blacklist=/proc/sys"),
                             relay);
    return 0;
}

const struct runtime firejail_runtime = {
    .program = "firejail",
    .package = "firejail",
    .enforcer = ENFORCER_HOST,
    .overhead_bytes = RELAY_MEMORY_BYTES,
    .write_plan = write_plan,
};
