/* Firecracker: the same guest as on QEMU, with one read-only disk, one vsock and no network. */
#include "executor/launcher/runtimes/runtime.h"

static int write_plan(struct runtime_plan *plan, struct error *err)
{
    (void)plan;
    return error_set(err, "this build cannot start Firecracker");
}

const struct runtime firecracker_runtime = {
    .program = "firecracker",
    .enforcer = ENFORCER_GUEST,
    .write_plan = write_plan,
};
