/* The docker command, or one that takes its flags, on an image of the user's. The engine keeps the limits. */
#include <string.h>

#include "executor/guest/jail/loopback.h"
#include "executor/launcher/runtimes/runtime.h"

#define NOBODY "65534"
#define NOBODY_AND_GROUP "65534:65534"
#define INERT_TMPFS "rw,noexec,nosuid,nodev,mode=1777"
/* git refuses a repository in a folder that is another user's. */
#define WORKSPACE_TMPFS "rw,exec,nosuid,nodev,mode=755,uid=" NOBODY ",gid=" NOBODY

enum {
    BYTES_PER_INODE = 4096,
    SPARE_INODES = 16,
    CPU_PERIOD_US = 100000, /* the kernel's default */
};

/* The client passes these on from its config, passwords and all, unless they are named without a value. */
static const char *const proxy_variables[] = {"HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY",   "ALL_PROXY",
                                              "NO_PROXY",   "http_proxy",  "https_proxy", "ftp_proxy",
                                              "all_proxy",  "no_proxy"};
/* On cgroup v1, an engine does not even count what waits to be sent. */
static const char *const tcp_settings[] = {WORKSPACE_TCP_SETTINGS, "tcp_wmem=4096 16384 131072"};

static void add_flag(json_t *command, const char *flag, json_t *value)
{
    json_array_append_new(command, json_string(flag));
    json_array_append_new(command, value);
}

static void add_tmpfs(json_t *command, const char *path, const char *options, size_t size)
{
    add_flag(command, "--tmpfs",
             json_sprintf("%s:%s,size=%zu,nr_inodes=%zu", path, options, size,
                          size / BYTES_PER_INODE + SPARE_INODES));
}

/* An engine cannot put several folders on one tmpfs, so each gets a part of the disk limit. */
static void add_scratch(json_t *command, const struct runtime_plan *plan)
{
    const struct {
        const char *path;
        size_t divisor;
    } folders[] = {
        {runtime_plan_working_folder(plan), 2}, {"/tmp", 4}, {"/dev/shm", 8}, {SANDBOX_HOME_DIR, 8}};

    for (size_t i = 0; i < COUNT_OF(folders); i++)
        add_tmpfs(command, folders[i].path, plan->profile->workspace ? WORKSPACE_TMPFS : INERT_TMPFS,
                  plan->limits.disk_bytes / folders[i].divisor);
    add_tmpfs(command, SANDBOX_RUNNER_DIR, INERT_TMPFS, RUNNER_SPACE_BYTES);
    if (plan->profile->packages) /* compiled extensions must load from there */
        add_tmpfs(command, SANDBOX_PACKAGES_DIR, WORKSPACE_TMPFS, runtime_plan_packages_bytes(plan));
    add_tmpfs(command, "/mnt", INERT_TMPFS, BYTES_PER_INODE); /* the relay makes SANDBOX_DATA_DIR there */
}

/* PATH stays the image's, where it finds the interpreter. */
static void add_environment(json_t *command, const json_t *variables, bool is_workspace)
{
    JSON_FOR_EACH (variable, variables)
        if (strncmp(json_string_value(variable), "PATH=", strlen("PATH=")) != 0)
            add_flag(command, "--env", json_incref(variable));
    for (size_t i = 0; i < COUNT_OF(proxy_variables); i++)
        add_flag(command, "--env", json_string(proxy_variables[i]));
    if (is_workspace) /* git makes no commit without one */
        add_flag(command, "--env", json_string("EMAIL=sandbox@localhost"));
}

static int write_plan(struct runtime_plan *plan, struct error *err)
{
    const struct job_limits *limits = &plan->limits;
    const char *python = plan->python;
    size_t memory_bytes = limits->memory_bytes + RELAY_MEMORY_BYTES;
    json_t *command = runtime_plan_command(
        plan,
        WORDS("run", "--name", SUBPROCESS_NAME_ARGUMENT, "--rm", "--interactive", "--pull=never",
              "--log-driver=none", "--network=none", "--read-only", "--cap-drop=ALL",
              "--security-opt=no-new-privileges", "--init=false", "--no-healthcheck", "--user",
              NOBODY_AND_GROUP, "--hostname=sandbox", "--workdir=/", "--entrypoint", python),
        NULL);

    (void)err;
    add_flag(command, "--memory", json_sprintf("%zu", memory_bytes));
    add_flag(command, "--memory-swap", json_sprintf("%zu", memory_bytes));
    add_flag(command, "--pids-limit", json_sprintf("%lld", (long long)limits->processes + 1));
    add_flag(command, "--cpu-quota", json_sprintf("%.0f", limits->cpus * CPU_PERIOD_US));
    for (size_t i = 0; plan->profile->workspace && i < COUNT_OF(tcp_settings); i++)
        add_flag(command, "--sysctl", json_sprintf("net.ipv4.%s", tcp_settings[i]));
    add_scratch(command, plan);
    add_environment(command, plan->survey->environment, plan->profile->workspace);
    add_flag(command, "--", json_string(plan->profile->image));
    add_flag(command, "-c", json_string(plan->boot_code));
    plan->child.command = command;
    plan->removal = runtime_plan_command(plan, WORDS("rm", "--force", SUBPROCESS_NAME_ARGUMENT), NULL);
    return 0;
}

const struct runtime docker_runtime = {
    .program = "docker",
    .package = "docker.io",
    .enforcer = ENFORCER_ENGINE,
    .overhead_bytes = RELAY_MEMORY_BYTES,
    .write_plan = write_plan,
};
