/* lockgate status */
#include "cli/commands.h"
#include "service/monitor/status_command.h"

int command_status(int argc, char **argv)
{
    const char *state_flag = NULL;
    bool as_json = false;
    const struct flag flags[] = {
        {"state", "DIR", "the service's state folder (default: the XDG state folder)", .value = &state_flag},
        {"json", NULL, "print it all as one JSON object", .on = &as_json},
    };
    const struct usage usage = {"status", NULL,
                                "Shows the roles, tenants and load of the service on this host.\n"
                                "Exits 0 if it takes jobs and has all its roles, else 1.",
                                flags, COUNT_OF(flags)};

    options_parse(&usage, argc, argv);
    return status_show(state_flag, as_json);
}
