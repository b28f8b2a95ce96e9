/*
 * Firejail hides parts of the root that it is started in, and cannot be given another unless its config
 * allows that for every user. So it is started inside the sandbox's root, as root of the stage and never
 * set-uid.
 */
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "executor/backends/backends.h"
#include "executor/backends/relayed.h"

#define STATE_DIR "/run/firejail"

static int enter_root(const struct subprocess_plan *plan, struct error *err)
{
    (void)plan;
    if (mount("/proc", STAGE_ROOT "/proc", NULL, MS_BIND | MS_REC, NULL) < 0 ||
        mount("state", STAGE_ROOT STATE_DIR, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=1m") < 0)
        return error_system(err, "mount what firejail needs");
    if (chdir(STAGE_ROOT) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0)
        return error_system(err, "enter the root");
    return 0;
}

static int write_recipe(struct recipe *recipe, struct error *err)
{
    json_t *relay = recipe_use_host_python(recipe, err);

    if (!relay)
        return -1;
    recipe_name_root_user(recipe);
    root_plan_add(&recipe->child.root, ROOT_FOLDER, STATE_DIR, "");
    /* Its own config, not the host's: that may name files that are not here. */
    root_plan_add(&recipe->child.root, ROOT_FILE, "/etc/firejail/firejail.config", "");
    root_plan_add(&recipe->child.root, ROOT_FILE, "/etc/login.defs", "UID_MIN 1000\nGID_MIN 1000\n");
    root_plan_expose(&recipe->child.root, recipe->program);
    recipe->child.finish_stage = enter_root;
    /* Otherwise it takes the stage for a sandbox of its own, and makes none. */
    json_array_append_new(recipe->child.environment, json_string("container=lxc"));
    /* No --net=none: the stage has no network, and that flag needs helpers that the stage's root owns. */
    recipe->child.command =
        recipe_command(recipe, WORDS("--quiet", "--noprofile", "--ipc-namespace", "--caps.drop=all",
                                     "--nonewprivs", "--blacklist=/proc/sys"));
    json_array_extend(recipe->child.command, relay);
    json_decref(relay);
    return 0;
}

const struct runtime firejail_runtime = {
    .backend = RELAYED_BACKEND("firejail"),
    .program = "firejail",
    .package = "firejail",
    .keeper = KEEPER_HOST,
    .overhead_bytes = RELAY_MEMORY_BYTES,
    .check = runtime_check_host_python,
    .write_recipe = write_recipe,
};
