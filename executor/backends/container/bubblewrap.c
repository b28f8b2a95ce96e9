#include "executor/backends/backends.h"
#include "executor/backends/relayed.h"

static int write_recipe(struct recipe *recipe, struct error *err)
{
    json_t *relay = recipe_use_host_python(recipe, err);

    if (!relay)
        return -1;
    recipe->child.command = recipe_command(
        recipe, WORDS("--unshare-all", "--unshare-user", "--uid", "1000", "--gid", "1000", "--cap-drop",
                      "ALL", "--new-session", "--as-pid-1", "--dev-bind", STAGE_ROOT, "/", "--proc", "/proc",
                      "--tmpfs", "/proc/sys", "--remount-ro", "/proc/sys", "--"));
    json_array_extend(recipe->child.command, relay);
    json_decref(relay);
    return 0;
}

const struct runtime bubblewrap_runtime = {
    .backend = RELAYED_BACKEND("bubblewrap"),
    .program = "bwrap",
    .package = "bubblewrap",
    .keeper = KEEPER_HOST,
    .overhead_bytes = RELAY_MEMORY_BYTES,
    .check = runtime_check_host_python,
    .write_recipe = write_recipe,
};
