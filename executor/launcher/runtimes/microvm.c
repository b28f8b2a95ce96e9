/* Virtual machines: one guest kernel for each sandbox. executor/shim/ describes them to their monitors. */
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>

#include "executor/launcher/runtimes/runtime.h"

#define MONITOR_BYTES (192 * MIB) /* QEMU's cache of translated code, or Firecracker's copy of the kernel */

/* The image too goes by descriptor. The order is that of enum vm_argument. */
static int plan_machine(struct runtime_plan *plan, struct error *err)
{
    const struct job_limits *limits = &plan->limits;
    json_t *arguments =
        json_pack("[o o o o s o]", json_sprintf("%zu", limits->memory_bytes),
                  json_sprintf("%lld", (long long)limits->processes), json_sprintf("%zu", limits->disk_bytes),
                  json_sprintf("%.0f", ceil(limits->cpus)), plan->profile->emulate ? "1" : "0",
                  json_sprintf("%zu", runtime_plan_packages_bytes(plan)));

    plan->child.extra_group = (gid_t)plan->survey->kvm_group;
    plan->child.environment = json_array();
    if (runtime_plan_use_shim(plan, arguments, err) < 0)
        return -1;
    if ((plan->child.fds.fds[plan->child.fds.count++] =
             open(plan->profile->image, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) < 0)
        return error_system(err, "cannot open the image %s", plan->profile->image);
    return 0;
}

static int plan_qemu(struct runtime_plan *plan, struct error *err)
{
    plan->child.confinement = SUBPROCESS_UNPRIVILEGED;
    return plan_machine(plan, err);
}

/* Its root, which executor/shim/firecracker_jail.c enters. A build against glibc needs the libraries. */
static int plan_firecracker(struct runtime_plan *plan, struct error *err)
{
    struct root_plan *root = &plan->child.root;
    AUTO_FREE char *program = realpath(plan->program, NULL);

    if (!program)
        return error_system(err, "cannot find %s", plan->program);
    plan->program = "/firecracker";
    root_plan_add(root, ROOT_BIND_IMAGE, plan->program, program);
    for (const char *const *path = WORDS("/dev/kvm", "/dev/null"); *path; path++)
        root_plan_add(root, ROOT_BIND_DEVICE, *path, "");
    for (const char *const *path = WORDS("/proc", "/run"); *path; path++)
        root_plan_add(root, ROOT_FOLDER, *path, "");
    for (const char *const *path = WORDS("/lib64", "/lib/x86_64-linux-gnu"); *path; path++)
        root_plan_expose(root, *path);
    plan->child.confinement = SUBPROCESS_STAGED;
    return plan_machine(plan, err);
}

const struct runtime microvm_runtime = {
    .program = "qemu-system-x86_64",
    .package = "qemu-system-x86",
    .enforcer = ENFORCER_GUEST,
    .overhead_bytes = GUEST_KERNEL_BYTES + MONITOR_BYTES,
    .has_snapshots = true,
    .write_plan = plan_qemu,
};

const struct runtime firecracker_runtime = {
    .program = "firecracker",
    .enforcer = ENFORCER_GUEST,
    .overhead_bytes = GUEST_KERNEL_BYTES + MONITOR_BYTES,
    .has_snapshots = true,
    .write_plan = plan_firecracker,
};
