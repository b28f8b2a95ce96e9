/* lockgate worker */
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/shared_flags.h"
#include "config/keys.h"
#include "service/supervisor.h"

static json_t *describe_uplink(const char *connect, const char *key, const char *server_key, const char *name,
                               struct error *err)
{
    char host[HOST_NAME_MAX + 1] = "";
    struct key_pair own;
    struct key_pair server;

    if (key_file_read(key, &own, err) < 0 || key_read_public(server_key, &server, err) < 0)
        return NULL;
    gethostname(host, sizeof(host) - 1);
    return json_pack("{so so ss ss ss}", "connect", json_text(bytes_of(connect)), "name",
                     json_text(bytes_of(name ? name : host)), "public", own.public, "secret", own.secret,
                     "server", server.public);
}

int command_worker(int argc, char **argv)
{
    struct supervisor_options options = {.kind = PIPELINE_WORKER};
    const char *connect = NULL;
    const char *key = NULL;
    const char *server_key = NULL;
    const char *name = NULL;
    const struct flag flags[] = {
        {"connect", "ENDPOINT", "tcp://HOST:PORT, from the service's workers.listen", .value = &connect},
        {"key", "FILE", "this worker's key file, from `lockgate keygen`", .value = &key},
        {"server-key", "KEY", "the service's public key, or a file with it", .value = &server_key},
        {"name", "NAME", "what the service's log calls it (default: the host name)", .value = &name},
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
    int exit_code;

    if (options_parse(&usage, argc, argv, &exit_code) < 0)
        return exit_code;
    if (!connect || !key || !server_key)
        return command_fail(EXIT_USAGE, "a worker needs --connect, --key and --server-key (see --help)");

    AUTO_JSON json_t *uplink = options.uplink = describe_uplink(connect, key, server_key, name, &err);
    return uplink ? supervisor_run(&options, argc, argv) : command_fail(EXIT_USAGE, "%s", err.message);
}
