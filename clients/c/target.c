#include "clients/c/target.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/endpoint.h"
#include "common/libzmq.h"
#include "common/log.h"
#include "common/paths.h"
#include "common/process.h"
#include "config/config.h"
#include "service/description.h"
#include "service/running_settings.h"

#define DEFAULT_PROFILE "default"
#define READY "ready "
#define MESSAGE_PREFIX "lockgate: "

enum {
    MAX_ARGUMENTS = 24,
    MAX_LINE_SIZE = 4096,
    MAX_LOG_SIZE = 1024 * 1024,
    /* Longer than the supervisor waits for its roles. */
    STOP_TIMEOUT_MS = 60 * 1000
};

static int blame_options(struct error *err)
{
    err->number = EINVAL;
    return -1;
}

static int read_keys(struct client_target *target, const char *key_file, const char *server_key,
                     struct error *err)
{
    if (!key_file != !server_key)
        return error_set(err, "CURVE needs both --key and --server-key");
    if (key_file && (key_file_read(key_file, &target->own, err) < 0 ||
                     key_read_public(server_key, &target->server, err) < 0))
        return -1;
    return 0;
}

static int use_named(struct client_target *target, const struct client_options *options, struct error *err)
{
    const struct pipeline_options *pipeline = &options->pipeline;

    if (pipeline->config || pipeline->rules || pipeline->python || pipeline->backend || pipeline->image ||
        pipeline->emulate || pipeline->workspace || pipeline->no_gate || options->tenant)
        return error_set(err,
                         "with --connect, the service decides the tenant, the rules and the sandbox: leave "
                         "out the options that choose them");
    if (read_keys(target, options->key, options->server_key, err) < 0)
        return -1;
    /* With CURVE the host may be a name, which ZeroMQ looks up. */
    bool is_tcp = strncmp(options->connect, TCP_SCHEME, strlen(TCP_SCHEME)) == 0;
    if (!(is_tcp && options->key) && endpoint_check(options->connect, false, err) < 0)
        return is_tcp
                   ? error_set(
                         err,
                         "%s: give a loopback address and port, or --key and --server-key for another host",
                         options->connect)
                   : -1;
    target->endpoint = xstrdup(options->connect);
    return 0;
}

/* What decides how a job is treated, under one config. */
struct job_policy {
    const struct settings *config;
    const struct tenant_settings *tenant;
    const struct profile *profile;
};

/* The one that a job gets, as the scheduler chooses it. */
static const char *pick_profile(const struct tenant_settings *tenant, const char *wanted)
{
    if (wanted)
        return wanted;
    return texts_contain(tenant->profiles, DEFAULT_PROFILE) ? DEFAULT_PROFILE : tenant->profiles.items[0];
}

/* A tenant or profile that this config lacks is stood in for by its usual one. */
static struct job_policy find_policy(const struct settings *config, const char *tenant_name,
                                     const char *profile_name)
{
    struct job_policy policy = {config, MAP_FIND(config->tenants, tenant_name),
                                MAP_FIND(config->profiles, profile_name)};

    if (!policy.tenant)
        policy.tenant = config_pick_tenant(config, NULL, IGNORE_ERROR);
    if (!policy.profile)
        policy.profile = MAP_FIND(config->profiles, pick_profile(policy.tenant, NULL));
    return policy;
}

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static bool same_rules(const struct job_policy *ours, const struct job_policy *theirs)
{
    const char *our_names[MAX_JOB_RULE_SETS];
    const char *their_names[MAX_JOB_RULE_SETS];
    size_t count = settings_job_rules(ours->tenant, ours->profile, our_names);

    if (count != settings_job_rules(theirs->tenant, theirs->profile, their_names))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!same_text(settings_rules_digest(ours->config, our_names[i]),
                       settings_rules_digest(theirs->config, their_names[i])))
            return false;
    return true;
}

/* NULL when the service would treat the job as a pipeline of our own would. */
static const char *find_difference(const struct job_policy *ours, const struct job_policy *theirs,
                                   const struct pipeline_options *flags)
{
    if (ours->config->gate != theirs->config->gate)
        return flags->no_gate ? "has its gate on" : "has its gate off";
    if (ours->profile->workspace != theirs->profile->workspace)
        return theirs->profile->workspace ? "would run this in a workspace"
                                          : "would not run this in a workspace";
    if (!same_rules(ours, theirs))
        return "has other rules";
    if (ours->profile->backend != theirs->profile->backend ||
        !same_text(ours->profile->image, theirs->profile->image))
        return "uses another back end or image";
    if (!same_text(ours->profile->root, theirs->profile->root))
        return "gives the workspace another root";
    if (!texts_equal(ours->profile->disable, theirs->profile->disable))
        return "has other protections switched off";
    if (flags->python && !same_text(ours->profile->python, theirs->profile->python))
        return "uses another Python";
    return NULL;
}

static int require_same_policy(struct settings *config, const struct settings *service,
                               const struct tenant_settings *tenant, const struct client_options *options,
                               struct error *err)
{
    const char *profile = pick_profile(tenant, options->profile);

    if (service_load_rules(config, err) < 0)
        return -1;

    struct job_policy ours = find_policy(config, tenant->name, profile);
    struct job_policy theirs = find_policy(service, tenant->name, profile);
    const char *difference = find_difference(&ours, &theirs, &options->pipeline);
    if (difference)
        return error_set(
            err,
            "the service running in %s %s. Give the options that it was started with, use it as it "
            "is with --connect %s, or choose another --state",
            config->state, difference, tenant->jobs.items[0]);
    return 0;
}

static int use_running(struct client_target *target, struct settings *config, const struct settings *service,
                       const struct client_options *options, struct error *err)
{
    const struct tenant_settings *tenant = config_pick_tenant(service, options->tenant, err);

    if (!tenant)
        return -1;
    if (tenant->jobs.count == 0)
        return error_set(err, "the running service has no jobs socket for the tenant \"%s\"", tenant->name);
    if (options->purpose != CLIENT_JOINS_SESSION &&
        require_same_policy(config, service, tenant, options, err) < 0)
        return -1;
    target->endpoint = xstrdup(tenant->jobs.items[0]);
    if (tenant->client_keys.count == 0)
        return 0;
    if (!options->key)
        return error_set(err, "the running service wants a key from the tenant \"%s\": give --key FILE",
                         tenant->name);
    return read_keys(target, options->key, options->server_key ? options->server_key : service->curve.public,
                     err);
}

static void add_options(const char **next, const struct pipeline_options *options, const char *tenant)
{
    const char *const pairs[][2] = {
        {"--state", options->state},     {"--config", options->config},
        {"--rules", options->rules},     {"--python", options->python},
        {"--backend", options->backend}, {"--image", options->image},
        {"--slots", options->slots},     {"--tenant", tenant},
    };

    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        if (pairs[i][1]) {
            *next++ = pairs[i][0];
            *next++ = pairs[i][1];
        }
    }
    if (options->emulate)
        *next++ = "--emulate";
    if (options->workspace)
        *next++ = "--workspace";
    if (options->no_gate)
        *next++ = "--no-gate";
}

static int spawn(struct private_service *service, const char *const *arguments, struct error *err)
{
    int input[2];
    int output[2];

    if (pipe2(input, O_CLOEXEC) < 0)
        return error_system(err, "make a pipe");
    AUTO_CLOSE int their_input = input[0];
    service->input = input[1];
    if (pipe2(output, O_CLOEXEC) < 0)
        return error_system(err, "make a pipe");
    AUTO_CLOSE int their_output = output[1];
    service->output = output[0];
    service->log = memfd_create("lockgate log", MFD_CLOEXEC);
    if (service->log < 0 || fcntl(service->log, F_SETFL, O_APPEND) < 0)
        return error_system(err, "make a log for the pipeline");

    struct process_plan plan = {
        .arguments = arguments,
        .environment = (const char *const *)environ,
        .fds = {their_input, their_output, service->log, PROCESS_NO_FD},
        .own_session = true,
    };
    service->pid = process_start(&plan, err);
    return service->pid < 0 ? -1 : 0;
}

/* The supervisor bounds how long its roles may take to start, so this needs no timeout. */
static char *read_endpoint(int fd)
{
    char line[MAX_LINE_SIZE];
    size_t length = 0;

    while (length == 0 || line[length - 1] != '\n') {
        ssize_t count = TEMP_FAILURE_RETRY(read(fd, line + length, sizeof(line) - length));

        if (count <= 0)
            return NULL;
        length += (size_t)count;
    }
    line[length - 1] = '\0';
    return strncmp(line, READY, strlen(READY)) == 0 ? xstrdup(line + strlen(READY)) : NULL;
}

/* Appends the log's lines but for routine ones: a result says which protections were missing. */
static void read_errors(int log, struct buffer *errors)
{
    AUTO_BUFFER struct buffer text = {.cap = MAX_LOG_SIZE};
    char *rest;

    if (lseek(log, 0, SEEK_SET) == 0)
        buffer_read_fd(&text, log, IGNORE_ERROR);
    if (!text.data)
        return;
    for (char *line = strtok_r(text.data, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        if (!strstr(line, "Z level=info role=") && !strstr(line, "Z level=warning role="))
            buffer_printf(errors, "%s\n", line);
}

/* Returns the wait status. */
static int finish(struct private_service *service, struct buffer *errors)
{
    fd_close(&service->input);
    int status = service->pid > 0 ? process_wait(service->pid, STOP_TIMEOUT_MS) : 0;

    read_errors(service->log, errors);
    fd_close(&service->output);
    fd_close(&service->log);

    service->pid = 0;
    return status;
}

static void explain_failure(int status, struct bytes errors, struct error *err)
{
    const char *cause = strstr(errors.data, MESSAGE_PREFIX);
    int number = WIFEXITED(status) && WEXITSTATUS(status) == EXIT_USAGE ? EINVAL : 0;

    cause = cause ? cause + strlen(MESSAGE_PREFIX) : errors.data;
    if (*cause)
        error_format(err, number, "%.*s", (int)strlen(cause) - 1, cause);
    else
        error_format(err, 0, "the pipeline ended before it was ready (try `lockgate doctor`)");
}

static int start_private(struct client_target *target, const struct client_options *options,
                         struct error *err)
{
    AUTO_FREE char *executable = paths_executable(err);
    AUTO_BUFFER struct buffer errors = {0};
    const char *arguments[MAX_ARGUMENTS] = {executable, "serve", "--private"};

    if (!executable)
        return -1;
    add_options(arguments + 3, &options->pipeline, options->tenant);

    struct private_service *service = &target->private;
    *service = (struct private_service){.input = -1, .output = -1, .log = -1};
    if (spawn(service, arguments, err) < 0) {
        finish(service, &errors);
        return -1;
    }
    libzmq_load(); /* while the service starts */
    target->endpoint = read_endpoint(service->output);
    if (target->endpoint)
        return 0;

    int status = finish(service, &errors);
    explain_failure(status, buffer_bytes(&errors), err);
    return -1;
}

/* The flag changes one profile, and --profile or the tenant may choose another. */
static int require_workspace(const struct settings *config, const struct client_options *options,
                             struct error *err)
{
    const struct profile *profile = find_policy(config, options->tenant, options->profile).profile;

    if (options->pipeline.workspace && !profile->workspace)
        return error_set(
            err,
            "the profile \"%s\" is not a workspace, and --workspace changes only the default one "
            "(add `workspace: true` to it in the config)",
            profile->name);
    return 0;
}

int target_open(struct client_target *target, const struct client_options *options, struct error *err)
{
    if (options->connect)
        return use_named(target, options, err) < 0 ? blame_options(err) : 0;

    AUTO_SETTINGS struct settings *config = config_load(&options->pipeline, err);
    if (!config || require_workspace(config, options, err) < 0)
        return blame_options(err);

    AUTO_SETTINGS struct settings *service = description_find(config->state);
    if (service)
        return use_running(target, config, service, options, err) < 0 ? blame_options(err) : 0;
    if (options->purpose != CLIENT_RUNS_JOBS)
        return error_set(
            err, "a session needs a running service, and none is up in %s (start one with `lockgate serve`)",
            config->state);
    return start_private(target, options, err);
}

void target_close(struct client_target *target)
{
    AUTO_BUFFER struct buffer errors = {0};

    if (target->private.pid > 0)
        finish(&target->private, &errors);
    fputs(buffer_bytes(&errors).data, stderr);
    free(target->endpoint);
    *target = (struct client_target){0};
}
