#include "clients/c/target.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/endpoint.h"
#include "config/config.h"
#include "service/description.h"
#include "service/running_settings.h"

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
        pipeline->emulate || pipeline->no_gate || options->tenant)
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

/* A tenant or profile that this config lacks is stood in for by its usual one. */
static struct job_policy find_policy(const struct settings *config, const char *tenant_name,
                                     const char *profile_name)
{
    struct job_policy policy = {config, MAP_FIND(config->tenants, tenant_name),
                                MAP_FIND(config->profiles, profile_name)};
    struct error ignored;

    if (!policy.tenant)
        policy.tenant = config_pick_tenant(config, NULL, &ignored);
    if (!policy.profile)
        policy.profile = MAP_FIND(config->profiles, policy.tenant->profiles.items[0]);
    return policy;
}

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

/* NULL when the service would treat the job as a pipeline of our own would. */
static const char *find_difference(const struct job_policy *ours, const struct job_policy *theirs,
                                   const struct pipeline_options *flags)
{
    if (ours->config->gate != theirs->config->gate)
        return flags->no_gate ? "has its gate on" : "has its gate off";
    if (!same_text(settings_rules_digest(ours->config, ours->tenant->rules),
                   settings_rules_digest(theirs->config, theirs->tenant->rules)) ||
        !same_text(settings_rules_digest(ours->config, ours->profile->rules),
                   settings_rules_digest(theirs->config, theirs->profile->rules)))
        return "has other rules";
    if (ours->profile->backend != theirs->profile->backend ||
        !same_text(ours->profile->image, theirs->profile->image))
        return "uses another back end or image";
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
    const char *profile = options->profile ? options->profile : tenant->profiles.items[0];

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
    if (require_same_policy(config, service, tenant, options, err) < 0)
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

int target_open(struct client_target *target, const struct client_options *options, struct error *err)
{
    if (options->connect)
        return use_named(target, options, err) < 0 ? blame_options(err) : 0;

    AUTO_SETTINGS struct settings *config = config_load(&options->pipeline, err);
    if (!config)
        return blame_options(err);

    AUTO_SETTINGS struct settings *service = description_find(config->state);
    if (service)
        return use_running(target, config, service, options, err) < 0 ? blame_options(err) : 0;
    target->private = private_service_start(&options->pipeline, options->tenant, err);
    if (!target->private)
        return -1;
    target->endpoint = xstrdup(target->private->endpoint);
    return 0;
}

void target_close(struct client_target *target)
{
    private_service_stop(target->private);
    free(target->endpoint);
    *target = (struct client_target){0};
}
