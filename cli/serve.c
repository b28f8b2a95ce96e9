/* lockgate serve */
#include <stdio.h>
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/shared_flags.h"
#include "config/config.h"
#include "service/settings.h"
#include "service/supervisor.h"

static int check(const struct pipeline_options *options)
{
    struct error err;
    AUTO_JSON json_t *config = settings_load_json(options, &err);
    json_t *audit = json_object_get(config, "audit");

    if (!config || settings_load_rules(config, NULL, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.message);
    json_object_del(config, "rule_sets");
    if (*json_get_string(audit, "postgres")) /* it may hold a password */
        json_object_set_new(audit, "postgres", json_string("(not shown)"));
    json_dumpf(config, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    putchar('\n');
    return EXIT_SUCCESS;
}

int command_serve(int argc, char **argv)
{
    struct supervisor_options options = {0};
    bool check_only = false;
    bool private = false;
    const struct flag flags[] = {
        PIPELINE_FLAGS(&options.pipeline),
        {"slots", "N", "jobs that run at once (default: one per core)", .value = &options.pipeline.slots},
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
    int exit_code;

    if (options_parse(&usage, argc, argv, &exit_code) < 0)
        return exit_code;
    if (options.tenant && !private)
        return command_fail(EXIT_USAGE, "--tenant goes with --private; a service serves every tenant");
    if (check_only)
        return check(&options.pipeline);

    options.kind = private ? PIPELINE_PRIVATE : PIPELINE_SERVICE;
    return supervisor_run(&options, argc, argv);
}
