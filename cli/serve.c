/* lockgate serve */
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/shared_flags.h"
#include "service/supervisor.h"

int command_serve(int argc, char **argv)
{
    struct service_options options = {0};
    bool check_only = false;
    bool private = false;
    const struct flag flags[] = {
        PIPELINE_FLAGS(&options.pipeline),
        {"slots", "N", "jobs that run at once (default: one per core)", .value = &options.pipeline.slots},
        {"http", "IP:PORT", "the tenant `local` also serves HTTP there", .value = &options.pipeline.http},
        {"check", NULL, "only read the config and the rules, and print the settings", .on = &check_only},
        {"private", NULL, "serve one parent process on a socket of its own, until stdin closes",
         .on = &private},
        {"tenant", "NAME", "the tenant that --private serves", .value = &options.tenant},
    };
    const struct usage usage = {
        "serve", NULL,
        "Runs the service. Prints one line, `ready` and the job sockets, once jobs can run; logs go to "
        "stderr.\n"
        "SIGHUP reads the config and the rules again. SIGTERM finishes the jobs in hand, then stops.",
        flags, COUNT_OF(flags)};
    struct error err;

    options_parse(&usage, argc, argv);
    if (options.tenant && !private)
        return command_fail(EXIT_USAGE, "--tenant goes with --private; a service serves every tenant");
    if (options.pipeline.http && private)
        return command_fail(EXIT_USAGE, "--private serves only its parent process, so it takes no --http");
    if (check_only)
        return service_print_settings(&options.pipeline, &err) < 0
                   ? command_fail(EXIT_USAGE, "%s", err.message)
                   : EXIT_SUCCESS;

    options.kind = private ? PIPELINE_PRIVATE : PIPELINE_SERVICE;
    return supervisor_run(&options, argc, argv);
}
