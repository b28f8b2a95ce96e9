/*
 * A program that sandboxes run under. Its back end says how to start it, and relayed.h does the rest.
 *
 *   executor   Holds one end of a byte stream, and the cgroup.
 *   runtime    Its child: bwrap, firejail, runc, runsc, docker or QEMU. subprocess.h says what confines it.
 *   relay      The sandbox's first process (runner/lockgate_runner/relay.py), under the seccomp filter.
 *   job        A fork of the relay that has become the runner. It has no descriptor of the stream.
 */
#pragma once

#include "executor/backends/backend.h"
#include "executor/guest/microvm/contract.h"
#include "executor/launcher/environment.h"
#include "executor/launcher/subprocess.h"

/* Who keeps a job within its memory and processes, and so who can measure it. */
enum enforcer {
    ENFORCER_HOST,     /* lockgate's cgroup, in which the job's processes are the host's own */
    ENFORCER_EMULATOR, /* the same for memory; for processes, the runtime's own kernel */
    ENFORCER_ENGINE,   /* a container engine's cgroup, which the relay reads */
    ENFORCER_GUEST,    /* a guest kernel's cgroup, which the relay reads, inside a cgroup of lockgate's */
};

/* All that the sandboxes of one template have in common. The template frees its members. */
struct runtime_plan {
    const struct profile *profile; /* borrowed, and only while the plan is written */
    struct job_limits limits;
    char *program; /* the runtime's path */
    char *boot_code;
    struct subprocess_plan child;
    json_t *removal; /* the command that ends a sandbox, if killing the child does not */
    struct missing_protections missing;
};

struct runtime {
    struct backend backend; /* RELAYED_BACKEND */
    const char *program;    /* unless the profile's `runtime` names another */
    const char *package;
    enum enforcer enforcer;
    size_t overhead_bytes; /* the runtime's and the relay's memory, which is added to the job's limit */
    /* Beyond finding the program. NULL for one that runs the host's Python, which is then looked for. */
    int (*check)(const struct profile *profile, const char *program, struct error *err);
    int (*write_plan)(struct runtime_plan *plan, struct error *err);
};

/* The path of `name`, a path or a command, for the caller to free. The error names the package. */
char *runtime_find_program(const char *name, const char *package, struct error *err);

/* A JSON list of the NULL-ended `words`. */
json_t *runtime_words(const char *const *words);
/* The runtime's path, then those, then the list `rest`, which it takes over and may be NULL. */
json_t *runtime_plan_command(const struct runtime_plan *plan, const char *const *words, json_t *rest);
/* For a runtime whose jobs have uid 0, so that code can look its own user up. */
void runtime_plan_name_root_user(struct runtime_plan *plan);
/* For a runtime that takes a root from the host: plans it, and gives the command that starts the relay. */
json_t *runtime_plan_use_host_python(struct runtime_plan *plan, struct error *err);
