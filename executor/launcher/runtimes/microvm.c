/* Virtual machines: one guest kernel for each sandbox. executor/shim/ describes them to their monitors. */
#include <fcntl.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

#include "executor/launcher/runtimes/runtime.h"
#include "protocol/users.h"

#define KVM_DEVICE "/dev/kvm"
#define QEMU_BYTES (192 * MIB) /* with the cache of translated code */

/* QEMU runs as a user that owns nothing if the service is root, and then comes in by the device's group. */
int microvm_find_kvm_group(gid_t *group, struct error *err)
{
    const mode_t group_access = S_IRGRP | S_IWGRP;
    struct stat st;

    if (stat(KVM_DEVICE, &st) < 0 || access(KVM_DEVICE, R_OK | W_OK) < 0)
        return error_system(err, "needs KVM, or --emulate, which is far slower: " KVM_DEVICE);
    if (users_for_sandboxes() && !(st.st_mode & S_IWOTH) &&
        ((st.st_mode & group_access) != group_access || !st.st_gid))
        return error_set(err, "needs KVM, or --emulate, which is far slower: " KVM_DEVICE
                              " is for root alone, and "
                              "QEMU does not run as root (give it the group kvm and the mode 0660)");
    *group = st.st_gid;
    return 0;
}

/* The image too goes by descriptor. The order is that of enum vm_argument. */
int microvm_plan_use_shim(struct runtime_plan *plan, struct error *err)
{
    const struct job_limits *limits = &plan->limits;
    json_t *arguments =
        json_pack("[o o o o s o]", json_sprintf("%zu", limits->memory_bytes),
                  json_sprintf("%lld", (long long)limits->processes), json_sprintf("%zu", limits->disk_bytes),
                  json_sprintf("%.0f", ceil(limits->cpus)), plan->profile->emulate ? "1" : "0",
                  json_sprintf("%zu", runtime_plan_packages_bytes(plan)));

    plan->child.confinement = SUBPROCESS_UNPRIVILEGED;
    plan->child.environment = json_array();
    if (runtime_plan_use_shim(plan, arguments, err) < 0)
        return -1;
    if ((plan->child.fds.fds[plan->child.fds.count++] =
             open(plan->profile->image, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) < 0)
        return error_system(err, "cannot open the image %s", plan->profile->image);
    return plan->profile->emulate ? 0 : microvm_find_kvm_group(&plan->child.extra_group, err);
}

const struct runtime microvm_runtime = {
    .program = "qemu-system-x86_64",
    .package = "qemu-system-x86",
    .enforcer = ENFORCER_GUEST,
    .overhead_bytes = GUEST_KERNEL_BYTES + QEMU_BYTES,
    .has_snapshots = true,
    .write_plan = microvm_plan_use_shim,
};
