#include "clients/c/destination.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/endpoint.h"
#include "config/config.h"
#include "service/folder.h"
#include "service/settings.h"

static int blame_options(struct error *err)
{
    err->number = EINVAL;
    return -1;
}

static int read_keys(struct destination *destination, const char *key_file, const char *server_key,
                     struct error *err)
{
    if (!key_file != !server_key)
        return error_set(err, "CURVE needs both --key and --server-key");
    if (key_file && (key_file_read(key_file, &destination->own, err) < 0 ||
                     key_read_public(server_key, &destination->server, err) < 0))
        return -1;
    return 0;
}

static int use_named(struct destination *destination, const struct client_options *options, struct error *err)
{
    const struct pipeline_options *pipeline = &options->pipeline;

    if (pipeline->config || pipeline->rules || pipeline->python || pipeline->backend || pipeline->image ||
        pipeline->emulate || pipeline->no_gate || options->tenant)
        return error_set(err,
                         "with --connect, the service decides the tenant, the rules and the sandbox: leave "
                         "out the options that choose them");
    if (read_keys(destination, options->key, options->server_key, err) < 0)
        return -1;
    /* With CURVE the host may be a name, which ZeroMQ looks up. */
    if ((!options->key || strncmp(options->connect, TCP_SCHEME, strlen(TCP_SCHEME)) != 0) &&
        endpoint_check(options->connect, false, err) < 0) {
        if (strncmp(options->connect, TCP_SCHEME, strlen(TCP_SCHEME)) == 0)
            return error_set(
                err, "%s: give a loopback address and port, or --key and --server-key for another host",
                options->connect);
        return -1;
    }
    destination->endpoint = xstrdup(options->connect);
    return 0;
}

/* What decides how a job is treated, under one config. */
struct policy {
    const json_t *config;
    const json_t *tenant;
    const json_t *profile;
};

/* A tenant or profile that this config lacks is stood in for by its usual one. */
static struct policy find_policy(const json_t *config, const char *tenant_name, const char *profile_name)
{
    const json_t *tenants = json_object_get(config, "tenants");
    const json_t *profiles = json_object_get(config, "profiles");
    struct policy policy = {config, json_object_get(tenants, tenant_name),
                            json_object_get(profiles, profile_name)};
    struct error ignored;

    if (!policy.tenant)
        policy.tenant = json_object_get(tenants, config_pick_tenant(config, NULL, &ignored));
    if (!policy.profile)
        policy.profile = json_object_get(
            profiles, json_string_value(json_array_get(json_object_get(policy.tenant, "profiles"), 0)));
    return policy;
}

static const char *rules_digest(const json_t *config, const json_t *owner)
{
    return json_get_string(json_object_get(config, "rule_digests"), json_get_string(owner, "rules"));
}

static bool same_member(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

/* NULL when the service would treat the job as a pipeline of our own would. */
static const char *find_difference(const struct policy *ours, const struct policy *theirs,
                                   const struct pipeline_options *flags)
{
    if (!same_member(ours->config, theirs->config, "gate"))
        return flags->no_gate ? "has its gate on" : "has its gate off";
    if (strcmp(rules_digest(ours->config, ours->tenant), rules_digest(theirs->config, theirs->tenant)) != 0 ||
        strcmp(rules_digest(ours->config, ours->profile), rules_digest(theirs->config, theirs->profile)) != 0)
        return "has other rules";
    if (!same_member(ours->profile, theirs->profile, "backend") ||
        !same_member(ours->profile, theirs->profile, "image"))
        return "uses another back end or image";
    if (!same_member(ours->profile, theirs->profile, "disable"))
        return "has other protections switched off";
    if (flags->python && !same_member(ours->profile, theirs->profile, "python"))
        return "uses another Python";
    return NULL;
}

static int require_same_policy(json_t *config, const json_t *service, const char *tenant,
                               const struct client_options *options, struct error *err)
{
    const json_t *allowed =
        json_object_get(json_object_get(json_object_get(service, "tenants"), tenant), "profiles");
    const char *profile = options->profile ? options->profile : json_string_value(json_array_get(allowed, 0));

    if (settings_load_rules(config, NULL, err) < 0)
        return -1;

    struct policy ours = find_policy(config, tenant, profile);
    struct policy theirs = find_policy(service, tenant, profile);
    const char *difference = find_difference(&ours, &theirs, &options->pipeline);
    if (difference)
        return error_set(
            err,
            "the service running in %s %s. Give the options that it was started with, use it as it "
            "is with --connect %s, or choose another --state",
            json_get_string(config, "state"), difference,
            json_string_value(json_array_get(json_object_get(theirs.tenant, "jobs"), 0)));
    return 0;
}

static int use_running(struct destination *destination, json_t *config, const json_t *service,
                       const struct client_options *options, struct error *err)
{
    const char *name = config_pick_tenant(service, options->tenant, err);

    if (!name)
        return -1;

    const json_t *tenant = json_object_get(json_object_get(service, "tenants"), name);
    const char *endpoint = json_string_value(json_array_get(json_object_get(tenant, "jobs"), 0));
    if (!endpoint)
        return error_set(err, "the running service has no jobs socket for the tenant \"%s\"", name);
    if (!options->any_service && require_same_policy(config, service, name, options, err) < 0)
        return -1;
    destination->endpoint = xstrdup(endpoint);
    if (json_array_size(json_object_get(tenant, "client_keys")) == 0)
        return 0;
    if (!options->key)
        return error_set(err, "the running service wants a key from the tenant \"%s\": give --key FILE",
                         name);
    return read_keys(
        destination, options->key,
        options->server_key ? options->server_key : json_get_string(service, "server_public_key"), err);
}

int destination_open(struct destination *destination, const struct client_options *options, struct error *err)
{
    if (options->connect)
        return use_named(destination, options, err) < 0 ? blame_options(err) : 0;

    AUTO_JSON json_t *config = config_load(&options->pipeline, err);
    if (!config)
        return blame_options(err);

    const char *state = json_get_string(config, "state");
    AUTO_JSON json_t *service = options->always_private ? NULL : folder_find_service(state);
    if (service)
        return use_running(destination, config, service, options, err) < 0 ? blame_options(err) : 0;
    if (options->any_service)
        return error_set(err, "no service is running in %s (start one with `lockgate serve`)", state);
    destination->private = private_service_start(&options->pipeline, options->tenant, err);
    if (!destination->private)
        return -1;
    destination->endpoint = xstrdup(destination->private->endpoint);
    return 0;
}

void destination_close(struct destination *destination)
{
    private_service_stop(destination->private);
    free(destination->endpoint);
    *destination = (struct destination){0};
}
