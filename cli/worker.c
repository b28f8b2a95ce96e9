/* lockgate worker */
#include "cli/commands.h"
#include "cli/shared_flags.h"
#include "config/config.h"
#include "service/supervisor.h"

int command_worker(int argc, char **argv)
{
    AUTO_ARENA struct arena memory = {0};
    struct uplink_settings uplink = {0};
    struct service_options options = {.kind = PIPELINE_WORKER, .uplink = &uplink};
    const char *key = NULL;
    const char *server_key = NULL;
    const struct flag flags[] = {
        {"connect", "ENDPOINT", "tcp://HOST:PORT, from the service's workers.listen",
         .value = &uplink.connect},
        {"key", "FILE", "this worker's key file, from `lockgate keygen`", .value = &key},
        {"server-key", "KEY", "the service's public key, or a file with it", .value = &server_key},
        {"name", "NAME", "what the service's log calls it (default: the host name)", .value = &uplink.name},
        {"slots", "N", "jobs that run at once (default: one per core)", .value = &options.pipeline.slots},
        {"state", "DIR", "scratch files and caches (default: the XDG state folder)",
         .value = &options.pipeline.state},
        SANDBOX_FLAGS(&options.pipeline),
    };
    const struct usage usage = {
        "worker", NULL,
        "Runs jobs for a service on another host, under the profiles that the two configs have in common.\n"
        "It joins again whenever the link is cut. SIGTERM finishes the jobs and sessions in hand, then "
        "stops.",
        flags, COUNT_OF(flags)};
    struct error err;

    options_parse(&usage, argc, argv);
    if (!uplink.connect || !key || !server_key)
        return command_fail(EXIT_USAGE, "a worker needs --connect, --key and --server-key (see --help)");
    if (config_load_uplink(&uplink, key, server_key, &memory, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.message);
    return supervisor_run(&options, argc, argv);
}
