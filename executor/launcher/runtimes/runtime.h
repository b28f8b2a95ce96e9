/*
 * A program that sandboxes run under. Its file here says how to start it, and the executor's
 * backends/relay/ does the rest.
 *
 *   launcher   Holds the cgroup, and gives the executor one end of a byte stream.
 *   runtime    Its child: bwrap, firejail, runc, docker, or the shim (executor/shim/), which starts runsc or
 *              a virtual machine. subprocess.h says what confines it.
 *   relay      The sandbox's first process (runner/lockgate_runner/relay.py), under the seccomp filter.
 *   job        A fork of the relay that has become the runner. It has no descriptor of the stream.
 */
#pragma once

#include "executor/guest/microvm/contract.h"
#include "executor/launcher/requests.h"
#include "executor/launcher/subprocess.h"

/* All that the sandboxes of one template have in common. */
struct runtime_plan {
    /* These four are borrowed, and only while the plan is written. */
    const struct profile *profile;
    const struct survey *survey;
    const char *python;
    const char *program; /* the runtime's path */

    struct job_limits limits;
    char *boot_code;
    struct subprocess_plan child;
    json_t *removal; /* the command that ends a sandbox, if killing the child does not */
};

struct runtime {
    const char *program; /* unless the profile's `runtime` names another */
    const char *package; /* NULL if Debian has none */
    enum enforcer enforcer;
    size_t overhead_bytes; /* the runtime's and the relay's memory, which is added to the job's limit */
    bool has_snapshots;    /* and so is started by the shim */
    int (*write_plan)(struct runtime_plan *plan, struct error *err);
};

extern const struct runtime bubblewrap_runtime, firejail_runtime, runc_runtime, gvisor_runtime,
    docker_runtime, microvm_runtime, firecracker_runtime;

/* NULL for the native back end. docs/isolation.md compares them. */
const struct runtime *runtime_of(const struct profile *profile);
/* Release the plan also after a failure. */
int runtime_plan_make(struct runtime_plan *plan, const struct profile *profile, const struct survey *survey,
                      struct error *err);
void runtime_plan_release(struct runtime_plan *plan);

/* The runtime's path, then the NULL-ended `words`, then the list `rest`, if any, which it consumes. */
json_t *runtime_plan_command(const struct runtime_plan *plan, const char *const *words, json_t *rest);
/* Has the shim start the runtime. Consumes `arguments`. Call it before the plan has any descriptor. */
int runtime_plan_use_shim(struct runtime_plan *plan, json_t *arguments, struct error *err);
/* Where the job's own files go. */
const char *runtime_plan_working_folder(const struct runtime_plan *plan);
/* The room that an image needs for a copy of the packages; 0 for none. The memory limit includes it. */
size_t runtime_plan_packages_bytes(const struct runtime_plan *plan);
/* For a runtime whose jobs have uid 0, so that code can look its own user up. */
void runtime_plan_name_root_user(struct runtime_plan *plan);
/* Workspaces, and all of firejail's jobs, use the network namespace of their stage, which no other has. */
int runtime_prepare_network(const struct subprocess_plan *plan, struct error *err);
/* The entries of /proc that would tell a workspace about the host. A folder's path ends in a slash. */
json_t *runtime_list_hidden_proc(bool is_workspace);
/* For a runtime that takes a root from the host: plans it, and gives the command that starts the relay. */
json_t *runtime_plan_use_host_python(struct runtime_plan *plan, struct error *err);
